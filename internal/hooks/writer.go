package hooks

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
)

// Writer tells caches of the writes of one client: those that it reads from, and all
// that share a Cluster with them or with it. It is safe for concurrent use.
type Writer struct {
	identity *Identity
	cluster  *Cluster // may be nil

	// mu comes before a cache's lock and a Cluster's. It is never held while waiting for
	// a store, since an index function holds its store and may read through the client.
	mu      sync.Mutex
	written kinds
	// readers has the caches that the client reads from, each with the kinds that were
	// written before that was known, and have not been read since.
	readers map[Cache]kinds
}

type kinds = sets.Set[schema.GroupKind]

// NewWriter returns the Writer of a client. cluster is nil if it was handed none.
func NewWriter(identity *Identity, cluster *Cluster) *Writer {
	return &Writer{identity: identity, cluster: cluster, written: kinds{}, readers: map[Cache]kinds{}}
}

// ReadsFrom is called before the client reads a kind from cache, which then shows all its
// writes of that kind. It reports false if that is the cache of another cluster.
func (w *Writer) ReadsFrom(cache Cache, kind schema.GroupKind) bool {
	missed, ok := w.noteReader(cache, kind)
	if missed {
		cache.MissedWrites(kind)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.readers[cache].Delete(kind)
	}
	return ok
}

// noteReader reports whether cache has missed a write of kind, and whether it can show any.
func (w *Writer) noteReader(cache Cache, kind schema.GroupKind) (missed, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.readers[cache]; !known {
		if !w.mayShowIn(cache) {
			return false, false
		}
		// A wrapper may start and stop caches for as long as the program runs.
		maps.DeleteFunc(w.readers, func(c Cache, _ kinds) bool { return c.Stopped() })
		if w.cluster != nil && slices.Contains(w.cluster.Caches(), cache) {
			w.readers[cache] = nil // It registered before its first list.
		} else {
			w.readers[cache] = w.written.Clone()
		}
	}
	return w.readers[cache].Has(kind), true
}

func (w *Writer) mayShowIn(cache Cache) bool {
	return cache.Identity().Compare(w.identity) != Different
}

// HasCaches reports whether any cache hears of the writes.
func (w *Writer) HasCaches() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.caches()) > 0
}

// caches returns the caches that hear of the writes. It needs mu.
func (w *Writer) caches() (all []Cache) {
	for reader := range w.readers {
		all = append(all, reader)
	}
	for _, cluster := range w.clusters() {
		for _, cache := range cluster.Caches() {
			if w.mayShowIn(cache) && !slices.Contains(all, cache) {
				all = append(all, cache)
			}
		}
	}
	return all
}

// clusters returns the clusters whose caches hear of the writes. It needs mu.
func (w *Writer) clusters() []*Cluster {
	all := w.cluster.AndOuter()
	for reader := range w.readers {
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
	if manager := ClusterFrom(ctx); manager != nil {
		return slices.Contains(w.clusters(), manager)
	}
	// An unmanaged controller has joined the term of a manager that it met through a cache.
	return slices.ContainsFunc(w.clusters(), func(c *Cluster) bool { return c.Term.Load() != nil })
}

// CachedVersion returns the version at which a cache has the object of a write, or zero.
func (w *Writer) CachedVersion(write Write) (newest store.Version) {
	for _, cache := range w.noteKind(write.Kind) {
		if cache.Identity().Compare(w.identity) != Same {
			continue
		}
		for _, inf := range cache.Informers() {
			if inf.Kind().GroupKind() != write.Kind.GroupKind() {
				continue
			}
			if cached := inf.OriginOf(write.Key); cached != nil {
				newest = max(newest, cached.Version())
			}
		}
	}
	return newest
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
