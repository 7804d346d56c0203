package informer

import (
	"context"
	"slices"
	"sort"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/selectors"
)

// This file makes a page cost what it returns. A store stops at the limit by itself. Where there is
// a partition for each of many namespaces, a page reads only as many of them as it needs.

// growth is by how much a page widens its search when that has found too little.
const growth = 4

// findPage returns the hits of a List, sorted by key. If a limit cut them short, last is the key to go on from.
func (v *View) findPage(ctx context.Context, sel Selection, opts ReadOptions) (hits []hit, last *types.NamespacedName, unsure []error, err error) {
	for w := (window{width: 2}); ; {
		hits, unsure, err = v.find(ctx, sel, opts, &w)
		switch {
		case mustRepeat(err):
		case err != nil:
			return nil, nil, nil, err
		case sel.Limit > 0 && len(hits) > sel.Limit && w.includes(hits[sel.Limit].Key()):
			return hits[:sel.Limit], new(hits[sel.Limit-1].Key()), unsure, nil
		case w.end == "":
			return hits, nil, unsure, nil
		default:
			w.width *= growth
		}
	}
}

// window is the namespaces that one attempt at a page reads.
type window struct {
	width int    // how many of those that have a partition of their own
	end   string // the first that it has left out; empty if it reached the last
}

func (w *window) includes(key types.NamespacedName) bool {
	return w.end == "" || compareNamespaces(key.Namespace, w.end) < 0
}

// choose is partitionSet.forList for a page, and sets end.
func (w *window) choose(set *partitionSet, sel Selection, ownNamespacesOnly bool) (found []*Partition, covered bool) {
	if w.end = ""; sel.Namespace != "" || set.divided || set.byName || !ownNamespacesOnly || len(set.all) <= 1 {
		return set.forList(sel.Selector, ownNamespacesOnly)
	}
	namespaces, found := set.inOrder()
	if sel.After.Name != "" {
		passed := sort.Search(len(namespaces), func(i int) bool { return compareNamespaces(namespaces[i], sel.After.Namespace) >= 0 })
		namespaces, found = namespaces[passed:], found[passed:]
	}
	if sel.Limit > 0 && w.width < len(found) {
		w.end, found = namespaces[w.width], found[:w.width]
	}
	return append(slices.Clip(found), set.anyNamespace.all...), true
}

// namespaceOrder is the partitions that each have one whole namespace, in the order of their objects.
type namespaceOrder struct {
	once       sync.Once
	namespaces []string
	partitions []*Partition
}

// inOrder is for a set that is not divided. It sorts at the first call, since most sets are never listed whole.
func (set *partitionSet) inOrder() (namespaces []string, partitions []*Partition) {
	o := &set.order
	o.once.Do(func() {
		for namespace, group := range set.byNamespace {
			if len(group.all) > 0 {
				o.namespaces = append(o.namespaces, namespace)
			}
		}
		slices.SortFunc(o.namespaces, compareNamespaces)
		for _, namespace := range o.namespaces {
			o.partitions = append(o.partitions, set.byNamespace[namespace].all[0])
		}
	})
	return o.namespaces, o.partitions
}

func compareNamespaces(a, b string) int {
	return selectors.CompareKeys(types.NamespacedName{Namespace: a}, types.NamespacedName{Namespace: b})
}
