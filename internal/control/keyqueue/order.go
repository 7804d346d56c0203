package keyqueue

import "github.com/vane/vane/internal/shrink"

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
// their places while others pass them. There is at most one of each for a worker, because a cluster that is
// held steps out of line. Its number then keeps its place.
type readySet[K, S comparable] struct {
	levels   levels[K, S]
	clusters index[clusterKey, clusterState[K, S]]
	// leaders has the first entry of each namespace's line. That stands for the namespace in its cluster's line,
	// so that 10,000 namespaces of one key cost little more than one of 10,000.
	leaders  hashSet[Entry[K, S]]
	tenantOf func(K) Tenant
	quotas   shrink.Map[string, *quota] // of the clusters that have a limit

	drawn uint64 // the last number of a cluster
	len   int
	// blocked counts the entries that are also running.
	blocked int

	strict bool // there is no fair turn
	// passedOver counts the default priority's turns for which LowPriority has waited.
	passedOver int
}

// clusterLine is a cluster at one priority. It is indexed and lined up as a key is.
type clusterLine[K, S comparable] = Entry[clusterKey, clusterState[K, S]]

type clusterState[K, S comparable] struct {
	leaders list[K, S]
	number  uint64 // drawn when it last went to the back
}

type clusterKey struct {
	name     string
	priority int
}

func (k clusterKey) hash() uint32 { return extend(hashOf(k.priority), k.name) }

// position is where a ready entry stands. It may be its own leader.
type position[K, S comparable] struct {
	level         *level[K, S]
	cluster       *clusterLine[K, S]
	leader, entry *Entry[K, S]
}

func newReadySet[K, S comparable](o Options[K]) readySet[K, S] {
	return readySet[K, S]{levels: newLevels[K, S](), tenantOf: o.tenants(), strict: o.StrictPriorities}
}

// free counts the entries that aren't running.
func (r *readySet[K, S]) free() int { return r.len - r.blocked }

// hasNext reports whether a worker could take an entry now.
func (r *readySet[K, S]) hasNext() bool {
	return r.free() > 0 && (r.quotas.Len() == 0 || r.firstFrom(r.levels.top).entry != nil)
}

// locate returns e's position, and the hash of its namespace. It adds the level and the cluster's line if they
// are missing. The leader is nil if no key of that namespace waits.
func (r *readySet[K, S]) locate(e *Entry[K, S]) (_ position[K, S], hash uint32) {
	l := r.levels.of(e.Priority)
	tenant := r.tenantOf(e.Key)
	cluster := r.lineOf(tenant.Cluster, l)
	hash = extend(cluster.hash, tenant.Namespace)
	leader := r.leaders.find(hash, func(leader *Entry[K, S]) bool {
		return leader.Priority == e.Priority && r.tenantOf(leader.Key) == tenant
	})
	return position[K, S]{l, cluster, leader, e}, hash
}

func (r *readySet[K, S]) lineOf(cluster string, l *level[K, S]) *clusterLine[K, S] {
	if last := l.clusters.last(); last != nil && last.Key.name == cluster {
		return last // most queues have one cluster
	}
	key := clusterKey{cluster, l.priority}
	line, isNew := r.clusters.findOrAdd(key, key.hash())
	if isNew {
		line.State.number = r.drawNumber()
		if !r.held(cluster) {
			l.clusters.push(line)
		}
	}
	return line
}

func (r *readySet[K, S]) drawNumber() uint64 {
	r.drawn++
	return r.drawn
}

func (r *readySet[K, S]) push(e *Entry[K, S]) {
	p, hash := r.locate(e)
	if p.leader != nil {
		p.leader.followers.push(e)
	} else {
		p.cluster.State.leaders.push(e)
		r.leaders.add(hash, e)
	}
	r.count(p, 1)
}

func (r *readySet[K, S]) count(p position[K, S], change int) {
	p.level.len += change
	r.len += change
	if p.entry.running() {
		r.blocked += change
	}
}

func (r *readySet[K, S]) remove(e *Entry[K, S]) {
	p, _ := r.locate(e)
	r.removeAt(p)
}

// removeAt removes an entry, and the lines that it leaves empty.
func (r *readySet[K, S]) removeAt(p position[K, S]) {
	if p.entry == p.leader {
		r.removeLeader(p.cluster, p.leader)
	} else {
		p.leader.followers.remove(p.entry)
	}
	r.count(p, -1)
	l := p.level
	if p.cluster.State.leaders.first == nil {
		if !r.held(p.cluster.Key.name) {
			l.clusters.remove(p.cluster)
		}
		r.clusters.remove(p.cluster)
	}
	r.levels.tidy(l)
}

// removeLeader passes the namespace's place on to the first follower, if there is one.
func (r *readySet[K, S]) removeLeader(cluster *clusterLine[K, S], leader *Entry[K, S]) {
	hash := extend(cluster.hash, r.tenantOf(leader.Key).Namespace)
	next := leader.followers.first
	if next == nil {
		cluster.State.leaders.remove(leader)
		r.leaders.remove(hash, leader)
		return
	}
	leader.followers.remove(next)
	next.followers, leader.followers = leader.followers, list[K, S]{}
	cluster.State.leaders.insert(next, leader)
	cluster.State.leaders.remove(leader)
	r.leaders.replace(hash, leader, next)
}

// pop removes the entry whose turn it is, which counts against its cluster's limit until finished
// is called. There must be one.
func (r *readySet[K, S]) pop() *Entry[K, S] {
	p := r.firstFrom(r.levels.top)
	if p.entry.Priority == 0 && !r.strict {
		// The fair turn passes no priority between the two.
		if next := r.firstFrom(p.level.lower); next.entry != nil && next.entry.Priority == LowPriority {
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
	if q := r.quotas.Get(p.cluster.Key.name); q != nil {
		q.running++
	}
	p.cluster.State.number = r.drawNumber()
	p.level.clusters.moveToBack(p.cluster)
	p.cluster.State.leaders.moveToBack(p.leader)
	r.removeAt(p)
	return p.entry
}

func (r *readySet[K, S]) passedOverAt(p position[K, S]) *int {
	if q := r.quotas.Get(p.cluster.Key.name); q != nil {
		return &q.passedOver
	}
	return &r.passedOver
}

// firstFrom returns the position of the first entry that a worker could take, from level l down, or the zero one.
func (r *readySet[K, S]) firstFrom(l *level[K, S]) position[K, S] {
	for ; l != nil; l = l.lower {
		line := l.clusters
		for cluster := line.first; cluster != nil; cluster = line.after(cluster) {
			if q := r.quotas.Get(cluster.Key.name); q != nil && q.running >= q.limit {
				continue
			}
			for leader := cluster.State.leaders.first; leader != nil; leader = cluster.State.leaders.after(leader) {
				if e := leader.firstFree(); e != nil {
					return position[K, S]{l, cluster, leader, e}
				}
			}
		}
	}
	return position[K, S]{}
}

// firstFree returns the first of a leader and its followers that isn't running, or nil.
func (e *Entry[K, S]) firstFree() *Entry[K, S] {
	if !e.running() {
		return e
	}
	follower := e.followers.first
	for follower != nil && follower.running() {
		follower = e.followers.after(follower)
	}
	return follower
}
