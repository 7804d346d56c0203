package readtrack

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/shrink"
)

// dependency is an object or a selection that at least one key has read.
type dependency[K comparable] struct {
	index *index[K]
	edges []*edge[K] // edges[i].at == i

	object types.NamespacedName // unless there is a selection

	selection *keptSelection
	indexKeys []indexKey // under which it is indexed
	places    []int      // in byKey, for each of those
}

// keptSelection is a selection in memory of its own. The kinds of one List after another share it, as in a Prune of children.
type keptSelection struct {
	*selection
	id      string
	choices [][]indexKey
}

// index finds the dependencies of one kind that a change concerns. It is not safe
// for concurrent use.
type index[K comparable] struct {
	objects    shrink.Map[types.NamespacedName, *dependency[K]]
	selections shrink.Map[string, *dependency[K]]
	byKey      shrink.Map[indexKey, []indexed[K]]

	// These count the requirements of all selections, to tell what an event must decode.
	labelUses int
	fieldUses map[string]int
}

// indexed is a selection under one of its index keys.
type indexed[K comparable] struct {
	*dependency[K]
	key int // in its indexKeys
}

func (x *index[K]) empty() bool { return x.objects.Len()+x.selections.Len() == 0 }

// object returns the dependency on an object, which it adds if need be.
func (x *index[K]) object(key types.NamespacedName) *dependency[K] {
	d := x.objects.Get(key)
	if d == nil {
		// A decoded string may keep its whole object alive.
		d = &dependency[K]{index: x, object: types.NamespacedName{Namespace: strings.Clone(key.Namespace), Name: strings.Clone(key.Name)}}
		x.objects.Set(d.object, d)
	}
	return d
}

// selection returns the dependency on a selection, which it adds if need be. like may be nil.
func (x *index[K]) selection(s *selection, like *keptSelection) *dependency[K] {
	id := s.id()
	if d := x.selections.Get(id); d != nil {
		return d
	}
	if like == nil || like.id != id {
		own := s.clone()
		like = &keptSelection{own, id, own.indexChoices()}
	}
	d := &dependency[K]{index: x, selection: like}
	// Of "app=shop,instance=7", the key that fewer others have is the one that tells them apart.
	d.indexKeys = slices.MinFunc(like.choices, func(a, b []indexKey) int { return cmp.Compare(x.selectionsUnder(a), x.selectionsUnder(b)) })
	d.places = make([]int, len(d.indexKeys))
	for i, t := range d.indexKeys {
		others := x.byKey.Get(t)
		d.places[i] = len(others)
		x.byKey.Set(t, append(others, indexed[K]{d, i}))
	}
	x.selections.Set(like.id, d)
	x.countUses(like.selection, 1)
	return d
}

func (x *index[K]) selectionsUnder(indexKeys []indexKey) (n int) {
	for _, t := range indexKeys {
		n += len(x.byKey.Get(t))
	}
	return n
}

func (x *index[K]) countUses(s *selection, by int) {
	x.labelUses += by * len(s.labels)
	for _, r := range s.fields {
		if x.fieldUses == nil {
			x.fieldUses = map[string]int{}
		}
		if x.fieldUses[r.Field] += by; x.fieldUses[r.Field] == 0 {
			delete(x.fieldUses, r.Field)
		}
	}
}

func (x *index[K]) remove(d *dependency[K]) {
	if d.selection == nil {
		x.objects.Delete(d.object)
		return
	}
	for i, t := range d.indexKeys {
		all := x.byKey.Get(t)
		last := all[len(all)-1]
		all[d.places[i]], last.places[last.key] = last, d.places[i]
		if rest := slices.Delete(all, len(all)-1, len(all)); len(rest) > 0 {
			x.byKey.Set(t, trimmed(rest))
		} else {
			x.byKey.Delete(t)
		}
	}
	x.selections.Delete(d.selection.id)
	x.countUses(d.selection.selection, -1)
}

// concerned yields the dependencies on an object, and on the selections that hold
// one of the given versions of it. It may yield one more than once.
func (x *index[K]) concerned(key types.NamespacedName, versions []attributes) iter.Seq[*dependency[K]] {
	return func(yield func(*dependency[K]) bool) {
		if d := x.objects.Get(key); d != nil && !yield(d) {
			return
		}
		for i := range versions {
			for d := range x.candidates(&versions[i]) {
				if d.selection.matches(&versions[i]) && !yield(d) {
					return
				}
			}
		}
	}
}

// mayConcern yields the dependencies on the objects, and on the selections that could hold
// some version of one. A key without a name stands for all in its namespace.
func (x *index[K]) mayConcern(keys []types.NamespacedName) iter.Seq[*dependency[K]] {
	return func(yield func(*dependency[K]) bool) {
		namespaces, whole := map[string]bool{"": true}, map[string]bool{}
		for _, key := range keys {
			namespaces[key.Namespace] = true
			if key.Name == "" {
				whole[key.Namespace] = true
			} else if d := x.objects.Get(key); d != nil && !yield(d) {
				return
			}
		}
		if len(whole) > 0 {
			for d := range x.objects.Values() {
				if (whole[""] || whole[d.object.Namespace]) && !yield(d) {
					return
				}
			}
		}
		for d := range x.selections.Values() {
			if namespaces[d.selection.namespace] && !yield(d) {
				return
			}
		}
	}
}

// candidates yields the selections that may hold an object.
func (x *index[K]) candidates(version *attributes) iter.Seq[*dependency[K]] {
	if version.unindexed {
		return x.selections.Values()
	}
	return func(yield func(*dependency[K]) bool) {
		for t := range version.indexKeys {
			for _, d := range x.byKey.Get(t) {
				if !yield(d.dependency) {
					return
				}
			}
		}
	}
}

// all yields every dependency.
func (x *index[K]) all(yield func(*dependency[K]) bool) {
	for _, dependencies := range []iter.Seq[*dependency[K]]{x.objects.Values(), x.selections.Values()} {
		for d := range dependencies {
			if !yield(d) {
				return
			}
		}
	}
}
