package keyqueue

import "math"

// Unlimited is the limit of a cluster that has been given none.
const Unlimited = math.MaxInt

// Limit lets at most so many keys of a cluster run at once. Those that run already count, and go on.
// The rest keep their places and priorities, count as ready, and hold up no other cluster's. Zero holds them all.
func (q *Queue[K, S]) Limit(cluster string, workers int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	raised := q.table.limit(cluster, workers)
	if raised && q.table.ready.hasNext() {
		q.hasWork.Broadcast()
	}
}

// quota is a cluster's limit, and its use.
type quota struct {
	limit, running int
	// passedOver replaces the readySet's, since the cluster may be at its limit whenever that one's turn comes.
	passedOver int
}

// finished says that the run of an entry from pop has ended.
func (r *readySet[K, S]) finished(e *Entry[K, S]) {
	if r.quotas.Len() == 0 {
		return
	}
	if q := r.quotas.Get(r.tenantOf(e.Key).Cluster); q != nil {
		q.running--
	}
}

func (r *readySet[K, S]) limitOf(cluster string) int {
	if q := r.quotas.Get(cluster); q != nil {
		return q.limit
	}
	return Unlimited
}

func (r *readySet[K, S]) held(cluster string) bool { return r.limitOf(cluster) <= 0 }

// setLimit changes the limit of a cluster, of which so many keys are running.
func (r *readySet[K, S]) setLimit(cluster string, limit, running int) {
	wasHeld := r.held(cluster)
	switch q := r.quotas.Get(cluster); {
	case limit == Unlimited:
		r.quotas.Delete(cluster)
	case q == nil:
		r.quotas.Set(cluster, &quota{limit: limit, running: running})
	default:
		q.limit = limit
	}
	if r.held(cluster) == wasHeld {
		return
	}
	for l := r.levels.top; l != nil; l = l.lower {
		key := clusterKey{cluster, l.priority}
		switch waiting := r.clusters.find(key, key.hash()); {
		case waiting == nil:
		case wasHeld:
			l.putBack(waiting)
		default:
			l.clusters.remove(waiting)
		}
	}
}

// putBack gives a cluster the place that it would have if it had stayed in line.
func (l *level[K, S]) putBack(cluster *clusterLine[K, S]) {
	for other := l.clusters.first; other != nil; other = l.clusters.after(other) {
		if other.State.number > cluster.State.number {
			l.clusters.insert(cluster, other)
			return
		}
	}
	l.clusters.push(cluster)
}
