package keyqueue

import "math"

// Tenant says whose a key is. Within a priority clusters take turns, and within a cluster its namespaces do.
type Tenant struct{ Cluster, Namespace string }

// Unlimited is the limit of a cluster that has been given none.
const Unlimited = math.MaxInt

// tenants returns the tenant of each key of a queue with these options.
func (o Options[K]) tenants() func(K) Tenant {
	switch tenantOf := o.TenantOf; {
	case tenantOf == nil:
		return func(K) Tenant { return Tenant{} }
	case o.IgnorePriorities:
		return func(key K) Tenant { return Tenant{Cluster: tenantOf(key).Cluster} }
	default:
		return tenantOf
	}
}

// Limit lets at most so many keys of a cluster run at once. Those that run already count, and go on.
// The rest keep their order and priority, count as ready, and hold up no other cluster's.
//
// Zero holds them all. A cluster that was held then takes the last place among the clusters.
func (q *Queue[K, S]) Limit(cluster string, workers int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	raised := q.table.limit(cluster, workers)
	if raised && q.table.ready.hasNext() {
		q.hasWork.Broadcast()
	}
}

// DropCluster forgets a cluster's limit and its entries, and returns their keys. None may be running.
// It calls discard with each state, under the lock. It doesn't tell the rate limiter.
func (q *Queue[K, S]) DropCluster(cluster string, discard func(*S)) (keys []K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &q.table
	t.each(func(e *Entry[K, S]) {
		if t.ready.tenantOf(e.Key).Cluster != cluster {
			return
		}
		keys = append(keys, e.Key)
		t.cancel(e)
		q.resetFailures(e)
		discard(&e.State)
		e.State = *new(S)
	})
	t.limit(cluster, Unlimited)
	return keys
}
