package keyqueue

import (
	"cmp"
	"slices"

	"github.com/vane/vane/internal/shrink"
)

// fairTurn says that LowPriority gets one in so many of the default priority's turns.
const fairTurn = 10

// readySet orders the entries that are due. Each priority has a line of clusters, each of those a line
// of namespaces, and each of those a line of keys:
//
//	priority 0     eu ─ shop: a b c     a goes first, and then eu and shop go to the back of their lines.
//	               │    bank: d         So the order is a, e, d, f, b, c.
//	               us ─ shop: e f
//
// A tenant joins its line at the back, and is forgotten when its last key leaves. So nobody who has had
// a turn gets in front of one who waits. A key that is running, and a cluster that is at its limit, keep
// their places while others pass them. There is at most one of each for a worker: a cluster that is held is in no line.
type readySet[K, S comparable] struct {
	// levels is sorted by falling priority. Only the two usual priorities
	// keep their level while it is empty.
	levels     []level[K, S]
	clusters   index[lineKey, namespaceList[K, S]]
	namespaces index[lineKey, list[K, S]]
	tenantOf   func(K) Tenant
	quotas     shrink.Map[string, *quota] // of the clusters that have a limit

	len int
	// blocked counts the entries that are also running.
	blocked int

	strict bool // there is no fair turn
	// passedOver counts the default priority's turns for which LowPriority has waited.
	passedOver int
}

type level[K, S comparable] struct {
	priority int
	len      int
	clusters list[lineKey, namespaceList[K, S]]
}

// A tenant is indexed and lined up as a key is: by an entry, whose State is the tenant's own line.
type (
	clusterEntry[K, S comparable]   = Entry[lineKey, namespaceList[K, S]]
	namespaceList[K, S comparable]  = list[lineKey, list[K, S]]
	namespaceEntry[K, S comparable] = Entry[lineKey, list[K, S]]
)

// lineKey names a tenant at one priority. That of a cluster has no namespace.
type lineKey struct {
	Tenant
	priority int
}

func (k lineKey) ofCluster() lineKey { return lineKey{Tenant{Cluster: k.Cluster}, k.priority} }

// position is where a ready entry stands.
type position[K, S comparable] struct {
	level     int
	cluster   *clusterEntry[K, S]
	namespace *namespaceEntry[K, S]
	entry     *Entry[K, S]
}

// quota is a cluster's limit, and its use.
type quota struct {
	limit, running int
	// passedOver replaces the readySet's, since the cluster may be at its limit whenever that one's turn comes.
	passedOver int
}

func newReadySet[K, S comparable](o Options[K]) readySet[K, S] {
	return readySet[K, S]{levels: []level[K, S]{{priority: 0}, {priority: LowPriority}}, tenantOf: o.tenants(), strict: o.StrictPriorities}
}

// free counts the entries that aren't running.
func (r *readySet[K, S]) free() int { return r.len - r.blocked }

// hasNext reports whether a worker could take an entry now.
func (r *readySet[K, S]) hasNext() bool {
	return r.free() > 0 && (r.quotas.Len() == 0 || r.firstFrom(0).entry != nil)
}

func (r *readySet[K, S]) find(priority int) (int, bool) {
	return slices.BinarySearchFunc(r.levels, priority, func(l level[K, S], p int) int {
		return cmp.Compare(p, l.priority)
	})
}

// locate returns the lines in which e stands, or would. Those that are missing join at the back.
func (r *readySet[K, S]) locate(e *Entry[K, S]) position[K, S] {
	i, ok := r.find(e.Priority)
	if !ok {
		r.levels = slices.Insert(r.levels, i, level[K, S]{priority: e.Priority})
	}
	key := lineKey{r.tenantOf(e.Key), e.Priority}
	cluster, isNew := r.clusters.findOrAdd(key.ofCluster(), hashOf(key.ofCluster()))
	if isNew && !r.held(key.Cluster) {
		r.levels[i].clusters.push(cluster)
	}
	namespace, isNew := r.namespaces.findOrAdd(key, hashOf(key))
	if isNew {
		cluster.State.push(namespace)
	}
	return position[K, S]{i, cluster, namespace, e}
}

func (r *readySet[K, S]) push(e *Entry[K, S]) {
	p := r.locate(e)
	p.namespace.State.push(e)
	r.count(p, 1)
}

func (r *readySet[K, S]) count(p position[K, S], change int) {
	r.levels[p.level].len += change
	r.len += change
	if p.entry.running() {
		r.blocked += change
	}
}

func (r *readySet[K, S]) remove(e *Entry[K, S]) { r.removeAt(r.locate(e)) }

// removeAt removes an entry, and the lines that it leaves empty.
func (r *readySet[K, S]) removeAt(p position[K, S]) {
	l := &r.levels[p.level]
	p.namespace.State.remove(p.entry)
	r.count(p, -1)
	if p.namespace.State.first == nil {
		p.cluster.State.remove(p.namespace)
		r.namespaces.remove(p.namespace)
	}
	if p.cluster.State.first == nil {
		if !r.held(p.cluster.Key.Cluster) {
			l.clusters.remove(p.cluster)
		}
		r.clusters.remove(p.cluster)
	}
	if l.len == 0 && l.priority != 0 && l.priority != LowPriority {
		r.levels = slices.Delete(r.levels, p.level, p.level+1)
	}
}

// pop removes the entry whose turn it is, which counts against its cluster's limit until finished
// is called. There must be one.
func (r *readySet[K, S]) pop() *Entry[K, S] {
	p := r.firstFrom(0)
	if p.entry.Priority == 0 && !r.strict {
		// The fair turn passes no priority between the two.
		if next := r.firstFrom(p.level + 1); next.entry != nil && next.entry.Priority == LowPriority {
			passedOver := r.passedOverAt(next)
			*passedOver++
			if *passedOver == fairTurn {
				p = next
			}
		}
	}
	if p.entry.Priority == LowPriority {
		*r.passedOverAt(p) = 0
	}
	if q := r.quotas.Get(p.cluster.Key.Cluster); q != nil {
		q.running++
	}
	r.levels[p.level].clusters.moveToBack(p.cluster)
	p.cluster.State.moveToBack(p.namespace)
	r.removeAt(p)
	return p.entry
}

func (r *readySet[K, S]) passedOverAt(p position[K, S]) *int {
	if q := r.quotas.Get(p.cluster.Key.Cluster); q != nil {
		return &q.passedOver
	}
	return &r.passedOver
}

// firstFrom returns the position of the first entry that a worker could take, from level i on, or the zero one.
func (r *readySet[K, S]) firstFrom(i int) position[K, S] {
	for ; i < len(r.levels); i++ {
		for cluster := r.levels[i].clusters.first; cluster != nil; cluster = cluster.next {
			if q := r.quotas.Get(cluster.Key.Cluster); q != nil && q.running >= q.limit {
				continue
			}
			for namespace := cluster.State.first; namespace != nil; namespace = namespace.next {
				for e := namespace.State.first; e != nil; e = e.next {
					if !e.running() {
						return position[K, S]{i, cluster, namespace, e}
					}
				}
			}
		}
	}
	return position[K, S]{}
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
	for i := range r.levels {
		l := &r.levels[i]
		key := lineKey{Tenant{Cluster: cluster}, l.priority}
		switch waiting := r.clusters.find(key, hashOf(key)); {
		case waiting == nil:
		case wasHeld:
			l.clusters.push(waiting)
		default:
			l.clusters.remove(waiting)
		}
	}
}
