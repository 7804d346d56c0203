package keyqueue

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// plainRun is a pending run. Its turn orders it among those of one priority, or of one time.
type plainRun struct {
	priority, turn int
	due            time.Time // zero once it has come
}

// model is the plain meaning of a queue: which runs are pending, and which keys are with workers.
type model struct {
	Options[int]
	pending map[int]plainRun
	running map[int]bool
	// unreserved is the model as it would be if a key had no reservation, for each that has one.
	unreserved map[int]*model
	// joined has the turn at which each tenant with a key that is due last went to the back.
	joined map[party]int
	limits map[string]int
	// passedOver has a count for each cluster with a limit, and under "" that of the others.
	passedOver map[string]int
	turns      int
	stopped    bool
}

// party is a namespace or a whole cluster, at one priority.
type party struct {
	Tenant
	whole    bool
	priority int
}

func newModel(o Options[int]) *model {
	return &model{
		Options: o, pending: map[int]plainRun{}, running: map[int]bool{}, unreserved: map[int]*model{},
		joined: map[party]int{}, limits: map[string]int{}, passedOver: map[string]int{},
	}
}

func (m *model) tenant(key int) (tenant Tenant) {
	if m.TenantOf != nil {
		tenant = m.TenantOf(key)
	}
	if m.IgnorePriorities {
		tenant.Namespace = ""
	}
	return tenant
}

// parties returns the cluster and the namespace of a pending key.
func (m *model) parties(key int) [2]party {
	tenant, priority := m.tenant(key), m.pending[key].priority
	return [2]party{{Tenant{Cluster: tenant.Cluster}, true, priority}, {tenant, false, priority}}
}

func (m *model) nextTurn() int {
	m.turns++
	return m.turns
}

func (m *model) drop(key int) {
	delete(m.pending, key)
	stay := map[party]int{}
	for key, r := range m.pending {
		for _, p := range m.parties(key) {
			if r.due.IsZero() {
				stay[p] = m.joined[p]
			}
		}
	}
	m.joined = stay
}

func (m *model) putLast(key int, r plainRun) {
	m.drop(key)
	r.turn = m.nextTurn()
	m.pending[key] = r
	for _, p := range m.parties(key) {
		if r.due.IsZero() && m.joined[p] == 0 {
			m.joined[p] = r.turn
		}
	}
}

func (m *model) limit(cluster string, workers int) {
	m.limits[cluster] = workers
	if workers == Unlimited {
		delete(m.limits, cluster)
		delete(m.passedOver, cluster)
	}
}

func (m *model) runningIn(cluster string) (n int) {
	for key := range m.running {
		if m.tenant(key).Cluster == cluster {
			n++
		}
	}
	return n
}

func (m *model) dropCluster(cluster string) {
	for key := range maps.Clone(m.pending) {
		if m.tenant(key).Cluster == cluster {
			m.drop(key)
		}
	}
	m.limit(cluster, Unlimited)
}

func (m *model) merge(key, priority int, due time.Time) {
	if !due.After(time.Now()) {
		due = time.Time{}
	}
	if m.IgnorePriorities {
		priority = 0
	}
	r, pending := m.pending[key]
	if pending {
		priority, due = max(priority, r.priority), slices.MinFunc([]time.Time{due, r.due}, time.Time.Compare)
	}
	if !m.stopped && (!pending || priority != r.priority || !due.Equal(r.due)) {
		m.putLast(key, plainRun{priority: priority, due: due})
	}
}

func (m *model) add(key, priority int, due time.Time) {
	m.merge(key, priority, due)
	if without := m.unreserved[key]; without != nil && !m.stopped {
		without.merge(key, priority, due)
	}
}

func (m *model) reserve(key, priority int) {
	if !m.running[key] || m.stopped {
		return
	}
	if m.unreserved[key] == nil {
		m.unreserved[key] = newModel(m.Options)
		m.unreserved[key].pending = maps.Clone(m.pending)
	}
	m.merge(key, priority, time.Now())
}

func (m *model) done(key int) {
	if without := m.unreserved[key]; without != nil {
		r, pending := without.pending[key]
		if !r.due.After(time.Now()) {
			r.due = time.Time{}
		}
		if !pending || m.stopped && !r.due.IsZero() {
			m.drop(key)
		} else if !r.due.IsZero() || r.priority != m.pending[key].priority {
			m.putLast(key, r)
		}
	}
	if r, pending := m.pending[key]; pending && r.due.IsZero() && m.running[key] && m.LikeClientGo {
		m.putLast(key, r)
	}
	delete(m.running, key)
	delete(m.unreserved, key)
}

// line returns the keys of the pending runs that pass a test, in their order.
func (m *model) line(passes func(key int, r plainRun) bool) []int {
	keys := slices.SortedFunc(maps.Keys(m.pending), func(x, y int) int {
		a, b := m.pending[x], m.pending[y]
		if !a.due.IsZero() || !b.due.IsZero() {
			return cmp.Or(a.due.Compare(b.due), a.turn-b.turn)
		}
		p, q := m.parties(x), m.parties(y)
		return cmp.Or(b.priority-a.priority, m.joined[p[0]]-m.joined[q[0]], m.joined[p[1]]-m.joined[q[1]], a.turn-b.turn)
	})
	return slices.DeleteFunc(keys, func(key int) bool { return !passes(key, m.pending[key]) })
}

func (m *model) due() []int {
	return m.line(func(_ int, r plainRun) bool { return r.due.IsZero() })
}

func (m *model) free() []int {
	return m.line(func(key int, r plainRun) bool { return r.due.IsZero() && !m.running[key] })
}

// takable returns the free keys whose cluster is below its limit.
func (m *model) takable() []int {
	return slices.DeleteFunc(m.free(), func(key int) bool {
		cluster := m.tenant(key).Cluster
		limit, limited := m.limits[cluster]
		return limited && m.runningIn(cluster) >= limit
	})
}

// counter names the count in passedOver that a key of LowPriority waits on.
func (m *model) counter(key int) string {
	cluster := m.tenant(key).Cluster
	if _, limited := m.limits[cluster]; limited {
		return cluster
	}
	return ""
}

func (m *model) advance() {
	for _, key := range m.line(func(_ int, r plainRun) bool { return !r.due.IsZero() && !r.due.After(time.Now()) }) {
		m.putLast(key, plainRun{priority: m.pending[key].priority})
	}
}

func (m *model) get() (key, priority int, shutdown bool) {
	free := m.takable()
	if m.stopped && (len(free) == 0 || !m.LikeClientGo) {
		return 0, 0, true
	}
	key = free[0]
	low := slices.IndexFunc(free, func(key int) bool { return m.pending[key].priority < 0 })
	if low >= 0 && m.pending[free[low]].priority == LowPriority && m.pending[key].priority == 0 && !m.StrictPriorities {
		if m.passedOver[m.counter(free[low])]++; m.passedOver[m.counter(free[low])] == fairTurn {
			key = free[low]
		}
	}
	if priority = m.pending[key].priority; priority == LowPriority {
		m.passedOver[m.counter(key)] = 0
	}
	for _, p := range m.parties(key) {
		m.joined[p] = m.nextTurn()
	}
	m.drop(key)
	m.running[key] = true
	return key, priority, false
}

func (m *model) shutDown() {
	m.stopped = true
	maps.DeleteFunc(m.pending, func(_ int, r plainRun) bool { return !r.due.IsZero() })
}

// overtakers checks the promise of turns, whatever the order. For each party that a worker could serve, it has
// the others that have been served since that is so, or since its own last turn.
type overtakers map[party]map[party]bool

// update is called after each step.
func (o overtakers) update(m *model) {
	waits := map[party]bool{}
	for _, key := range m.takable() {
		for _, p := range m.parties(key) {
			waits[p] = true
			if o[p] == nil {
				o[p] = map[party]bool{}
			}
		}
	}
	maps.DeleteFunc(o, func(p party, _ map[party]bool) bool { return !waits[p] })
}

// serve returns a party that has now waited for two turns of another.
func (o overtakers) serve(served party) (_ party, wronged bool) {
	delete(o, served)
	for p, others := range o {
		if p.priority == served.priority && p.whole == served.whole && (p.whole || p.Cluster == served.Cluster) {
			if others[served] {
				return p, true
			}
			others[served] = true
		}
	}
	return party{}, false
}
