package hooks

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/change"
)

// Kinds is a set of kinds.
type Kinds = sets.Set[schema.GroupKind]

// Writer tells caches of the writes of one client: those that it reads from, and all
// that share a Cluster with them or with it. It is safe for concurrent use.
type Writer struct {
	identity *Identity
	cluster  *Cluster // may be nil
	late     atomic.Int32

	mu      sync.Mutex
	readers []Cache
	written Kinds
}

// NewWriter returns the Writer of a client. cluster is nil if it was handed none.
func NewWriter(identity *Identity, cluster *Cluster) *Writer {
	return &Writer{identity: identity, cluster: cluster, written: Kinds{}}
}

// ReadsFrom notes that the client reads from cache, which then shows all its writes so far
// and from now on. It reports false if that is the cache of another cluster.
func (w *Writer) ReadsFrom(cache Cache) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.readers, cache) {
		return true
	}
	if cache.Identity().Compare(w.identity) == Different {
		return false
	}
	if len(w.written) > 0 && !slices.Contains(w.caches(), cache) {
		cache.MissedWrites(w.written)
		w.late.Add(1)
	}
	w.readers = append(w.readers, cache)
	return true
}

// LateCaches counts the caches that ReadsFrom was told of only after they had missed a write.
// A read during which it has grown may have been stale.
func (w *Writer) LateCaches() int32 { return w.late.Load() }

// HasCaches reports whether any cache hears of the writes.
func (w *Writer) HasCaches() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.caches()) > 0
}

// caches needs mu.
func (w *Writer) caches() []Cache {
	all := slices.Clone(w.readers)
	for _, cluster := range w.clusters() {
		all = appendNew(all, cluster.Caches()...)
	}
	return slices.DeleteFunc(all, func(c Cache) bool { return c.Identity().Compare(w.identity) == Different })
}

// clusters needs mu.
func (w *Writer) clusters() (all []*Cluster) {
	if w.cluster != nil {
		all = append(all, w.cluster)
	}
	for _, reader := range w.readers {
		all = appendNew(all, reader.Clusters()...)
	}
	return all
}

// Reaches reports whether the caches of the manager that runs ctx hear of the writes.
// A nil Writer reaches none.
func (w *Writer) Reaches(ctx context.Context) bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if started := ClustersFrom(ctx); len(started) > 0 {
		return slices.Contains(w.clusters(), started[0])
	}
	return slices.ContainsFunc(w.clusters(), func(c *Cluster) bool { return c.Term.Load() != nil })
}

// Begin announces a write. Call finish with what its response has proved.
func (w *Writer) Begin(write Write) (finish func([]change.WriteResult)) {
	begun := map[Cache]func([]change.WriteResult){}
	for _, cache := range w.noteKind(write.Kind) {
		begun[cache] = cache.BeginWrite(write)
	}
	return func(results []change.WriteResult) {
		for _, cache := range w.noteKind(write.Kind) {
			switch finish := begun[cache]; {
			case finish == nil:
				// It has registered meanwhile, and may have listed before the write.
				cache.BeginWrite(write)(unproven(results))
			case cache.Identity().Compare(w.identity) == Same:
				finish(results)
			default:
				// It may be another cluster's, so it must ask its own server.
				finish(unproven(results))
			}
		}
	}
}

// noteKind returns the caches to tell of a write to that kind.
func (w *Writer) noteKind(kind schema.GroupVersionKind) []Cache {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written.Insert(kind.GroupKind())
	return w.caches()
}

// unproven returns results that say only which objects may have changed.
func unproven(results []change.WriteResult) (keys []change.WriteResult) {
	for _, r := range results {
		if r.Outcome != change.NotStored {
			keys = append(keys, change.WriteResult{Outcome: change.Unknown, Kind: r.Kind, Key: r.Key})
		}
	}
	return keys
}
