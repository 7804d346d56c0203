package informer

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/selectors"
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

// PeekAll returns the objects that a namespace and fields select, sorted by key. One
// that can't be decoded has a stand-in, so that it doesn't look deleted.
func (v *View) PeekAll(sel Selector) ([]runtime.Object, error) {
	q, err := v.query(sel)
	if err != nil {
		return nil, err
	}
	var records []*store.Record
	for _, p := range v.Partitions() {
		matches, unindexed := q.run(p.store)
		if len(unindexed) > 0 {
			return nil, v.whyUnindexed(unindexed[0])
		}
		records = append(records, matches...)
	}
	slices.SortFunc(records, func(a, b *store.Record) int {
		return cmp.Or(selectors.CompareKeys(a.Key(), b.Key()), cmp.Compare(b.Version(), a.Version()))
	})
	// An object that moves is in two partitions for a moment.
	records = slices.CompactFunc(records, func(a, b *store.Record) bool { return a.Key() == b.Key() })
	objects := make([]runtime.Object, len(records))
	for i, r := range records {
		objects[i] = bestEffort(stored{v, r})
	}
	return objects, nil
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

// Has reports whether an object is cached, other than by its name alone.
func (inf *Informer) Has(key types.NamespacedName) bool { return inf.listed(key).Record != nil }
