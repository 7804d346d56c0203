package informer

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/store"
)

// The methods here serve client-go's listers, which have no context. They answer from
// what is cached now: they neither wait for a list, nor ask the server, nor check that the
// partitions cover them.

// Peek returns an object that the caller must not change, or nil if there is none.
func (v *View) Peek(key types.NamespacedName) (runtime.Object, error) {
	if h := v.listed(key); h.Record != nil {
		return v.Decode(h.Record)
	}
	return nil, nil
}

// PeekAll returns the objects that any of the selectors selects by a namespace and fields, sorted by
// key. One that can't be decoded has a stand-in, so that it doesn't look deleted.
func (v *View) PeekAll(anyOf ...Selector) ([]runtime.Object, error) {
	records, err := v.peekRecords(anyOf)
	objects := make([]runtime.Object, len(records))
	for i, r := range records {
		objects[i] = bestEffort(stored{v, r})
	}
	return objects, err
}

// PeekKeys returns the keys of what PeekAll would, and decodes nothing.
func (v *View) PeekKeys(anyOf ...Selector) ([]types.NamespacedName, error) {
	records, err := v.peekRecords(anyOf)
	keys := make([]types.NamespacedName, len(records))
	for i, r := range records {
		keys[i] = r.Key()
	}
	return keys, err
}

func (v *View) peekRecords(anyOf []Selector) (records []*store.Record, _ error) {
	set, parts := v.partitions.Load(), 0
	for _, sel := range anyOf {
		q, err := v.query(sel)
		if err != nil {
			return nil, err
		}
		partitions := set.all
		if q.Namespace != "" {
			partitions = set.mayHold(store.InNamespace(q.Namespace))
		}
		for _, p := range partitions {
			matches, unindexed := q.run(p.store)
			if len(unindexed) > 0 {
				return nil, v.whyUnindexed(unindexed[0])
			}
			records, parts = append(records, matches...), parts+1
		}
	}
	if parts == 1 {
		return records, nil
	}
	slices.SortFunc(records, func(a, b *store.Record) int {
		return cmp.Or(store.CompareKeys(a, b), cmp.Compare(b.Version(), a.Version()))
	})
	// An object may meet two selectors, and one that moves is in two partitions for a moment.
	return slices.CompactFunc(records, func(a, b *store.Record) bool { return store.CompareKeys(a, b) == 0 }), nil
}

// PeekNamespaces returns the namespaces that have objects.
func (v *View) PeekNamespaces() sets.Set[string] {
	namespaces := sets.New[string]()
	for _, p := range v.Partitions() {
		for q := (store.Query{Limit: 1}); ; {
			next, _ := p.store.Select(q)
			if len(next) == 0 {
				break
			}
			// No name comes after this one, which is not UTF-8.
			q.After = types.NamespacedName{Namespace: next[0].Key().Namespace, Name: "\xff"}
			namespaces.Insert(q.After.Namespace)
		}
	}
	return namespaces
}

// PeekValues returns the values that an index has. It decodes at most one object for each.
func (v *View) PeekValues(name string) sets.Set[string] {
	all := sets.New[string]()
	if index := v.currentIndexes()[name]; index != nil {
		for _, p := range v.Partitions() {
			for _, r := range p.store.Examples(&index.Index) {
				values, _ := index.Values(bestEffort(stored{v, r})) // it logs a failure
				all.Insert(values...)
			}
		}
	}
	return all
}

// SyncedVersion returns the version that all the watches have reached, or "" if
// there is none.
func (inf *Informer) SyncedVersion() string {
	var reached []store.Version
	for _, p := range inf.Partitions() {
		reached = append(reached, p.store.Delivered())
	}
	if len(reached) == 0 || !slices.Min(reached).Ordered() || !slices.Max(reached).Ordered() {
		return ""
	}
	return strconv.FormatUint(uint64(slices.Min(reached)), 10)
}

// NamespacesWith returns those in which an object of that name is cached. It looks only in the given one, unless that is empty.
func (inf *Informer) NamespacesWith(name, namespace string) (found []string) {
	for _, p := range inf.watches() {
		records, _ := p.store.Select(store.Query{Namespace: namespace, Name: name})
		for _, r := range records {
			found = append(found, r.Key().Namespace)
		}
	}
	return found
}

// Has reports whether an object is cached, other than by its name alone.
func (inf *Informer) Has(key types.NamespacedName) bool { return inf.listed(key).Record != nil }
