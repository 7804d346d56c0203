package hooks

import (
	"context"
	"slices"
)

// readCaches are the caches that a reconcile has read from. Most read from one, which costs no allocation.
type readCaches struct {
	first Cache
	more  []Cache
}

func (r *Run) readsFrom(cache Cache) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.caches.first == cache, !r.Running():
	case r.caches.first == nil:
		r.caches.first = cache
	default:
		r.caches.more = appendNew(r.caches.more, cache)
	}
}

// CachesInReach returns the caches from which the object of a write may have been read, whichever
// cluster they watch: those that its reconcile has read, those of the client's cluster, which may be
// nil, and those of the manager that runs ctx, but for its fleets'.
func CachesInReach(ctx context.Context, cluster *Cluster) (all []Cache) {
	if r := RunFrom(ctx); r != nil {
		r.mu.Lock()
		if r.caches.first != nil {
			all = append(append(all, r.caches.first), r.caches.more...)
		}
		r.mu.Unlock()
	}
	for _, c := range slices.Concat(cluster.AndOuter(), ClusterFrom(ctx).AndOuter()) {
		for _, cache := range c.Caches() {
			if id := cache.Identity(); !id.InFleet || cluster != nil && id == cluster.Identity {
				all = appendNew(all, cache)
			}
		}
	}
	return all
}
