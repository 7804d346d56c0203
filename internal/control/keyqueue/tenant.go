package keyqueue

// Tenant says whose a key is. Within a priority clusters take turns, and within a cluster its namespaces do.
type Tenant struct{ Cluster, Namespace string }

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
