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

// DropCluster forgets a cluster's limit, and is Drop for its keys.
func (q *Queue[K, S]) DropCluster(cluster string, discard func(*S)) []K {
	defer q.Limit(cluster, Unlimited)
	return q.Drop(func(key K, _ *S) bool { return q.table.ready.tenantOf(key).Cluster == cluster }, discard)
}

// Drop forgets the entries that match and aren't running, and returns their keys. It calls
// match, and discard with each such state, under the lock. It doesn't tell the rate limiter.
func (q *Queue[K, S]) Drop(match func(K, *S) bool, discard func(*S)) (keys []K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &q.table
	t.each(func(e *Entry[K, S]) {
		if e.running() || !match(e.Key, &e.State) {
			return
		}
		keys = append(keys, e.Key)
		t.cancel(e)
		q.resetFailures(e)
		discard(&e.State)
		e.State = *new(S)
	})
	return keys
}
