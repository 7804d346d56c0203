package keyqueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

type noMeter struct{}

func (noMeter) Added()                          {}
func (noMeter) Retried()                        {}
func (noMeter) Taken(time.Duration)             {}
func (noMeter) Finished(time.Duration)          {}
func (noMeter) Start(func(func(Gauges))) func() { return func() {} }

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
	unreserved        map[int]*model
	turns, passedOver int
	stopped           bool
}

func (m *model) putLast(key int, r plainRun) {
	m.turns++
	r.turn = m.turns
	m.pending[key] = r
}

func (m *model) merge(key, priority int, due time.Time) {
	if !due.After(time.Now()) {
		due = time.Time{}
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
		m.unreserved[key] = &model{pending: maps.Clone(m.pending)}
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
			delete(m.pending, key)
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
		return cmp.Or(a.due.Compare(b.due), b.priority-a.priority, a.turn-b.turn)
	})
	return slices.DeleteFunc(keys, func(key int) bool { return !passes(key, m.pending[key]) })
}

func (m *model) due() []int {
	return m.line(func(_ int, r plainRun) bool { return r.due.IsZero() })
}

func (m *model) free() []int {
	return m.line(func(key int, r plainRun) bool { return r.due.IsZero() && !m.running[key] })
}

func (m *model) advance() {
	for _, key := range m.line(func(_ int, r plainRun) bool { return !r.due.IsZero() && !r.due.After(time.Now()) }) {
		m.putLast(key, plainRun{priority: m.pending[key].priority})
	}
}

func (m *model) get() (key, priority int, shutdown bool) {
	free := m.free()
	if m.stopped && (len(free) == 0 || !m.LikeClientGo) {
		return 0, 0, true
	}
	key = free[0]
	low := slices.IndexFunc(free, func(key int) bool { return m.pending[key].priority < 0 })
	if low >= 0 && m.pending[free[low]].priority == LowPriority && m.pending[key].priority == 0 && !m.StrictPriorities {
		if m.passedOver++; m.passedOver == fairTurn {
			key = free[low]
		}
	}
	if priority = m.pending[key].priority; priority == LowPriority {
		m.passedOver = 0
	}
	delete(m.pending, key)
	m.running[key] = true
	return key, priority, false
}

func (m *model) shutDown() {
	m.stopped = true
	maps.DeleteFunc(m.pending, func(_ int, r plainRun) bool { return !r.due.IsZero() })
}

type operation struct{ Kind, Key, Priority, Seconds int }

// The kinds of operation. Zero is an add too, to make those twice as likely.
const (
	add = iota + 1
	get
	done
	reserve
	sleep
)

const steps, stopsAt = 400, 370

var operations = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) operation {
	return operation{
		Kind:     rapid.IntRange(0, sleep).Draw(t, "kind"),
		Key:      rapid.IntRange(0, 6).Draw(t, "key"),
		Priority: rapid.SampledFrom([]int{0, LowPriority, 7, -3}).Draw(t, "priority"),
		Seconds:  rapid.IntRange(0, 3).Draw(t, "seconds"),
	}
}), steps, steps)

// withBacklog makes key 6 wait at LowPriority behind a stream of others, as the fair turn needs.
func withBacklog(script []operation) []operation {
	for i := range script {
		switch i % 4 {
		case 0:
			script[i] = operation{Kind: add, Key: script[i].Key % 2}
		case 1:
			script[i] = operation{Kind: get}
		case 2:
			script[i] = operation{Kind: done, Key: script[i-2].Key}
		default:
			script[i].Key, script[i].Priority = 6, LowPriority
		}
	}
	return script
}

func TestQueueAgreesWithAPlainModel(t *testing.T) {
	for seed := range 200 {
		script := operations.Example(seed)
		if seed%2 == 1 {
			script = withBacklog(script)
		}
		for _, o := range []Options[int]{{}, {StrictPriorities: true}, {LikeClientGo: true}} {
			synctest.Test(t, func(t *testing.T) { play(t, seed, o, script) })
		}
	}
}

func play(t *testing.T, seed int, o Options[int], script []operation) {
	o.Meter = noMeter{}
	q := New[int, struct{}](o)
	m := &model{Options: o, pending: map[int]plainRun{}, running: map[int]bool{}, unreserved: map[int]*model{}}
	for step, op := range script {
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d, %+v, step %d: %s", seed, o, step, fmt.Sprintf(format, args...))
		}
		switch delay := time.Duration(op.Seconds) * time.Second; {
		case step == stopsAt:
			q.ShutDown()
			m.shutDown()
		case op.Kind <= add:
			q.AddWithOpts(AddOpts{After: delay, Priority: &op.Priority}, op.Key)
			m.add(op.Key, op.Priority, time.Now().Add(delay))
		case op.Kind == get && (len(m.free()) > 0 || m.stopped):
			key, priority, shutdown := q.GetWithPriority()
			if k, p, s := m.get(); key != k || priority != p || shutdown != s {
				fail("Get gave %d, %d, %t, want %d, %d, %t", key, priority, shutdown, k, p, s)
			}
		case op.Kind == done:
			q.Done(op.Key)
			m.done(op.Key)
		case op.Kind == reserve:
			e := q.Lock(op.Key)
			q.ReserveLocked(e, AddOpts{Priority: &op.Priority}, time.Now())
			q.Unlock(e)
			m.reserve(op.Key, op.Priority)
		default:
			time.Sleep(delay)
			synctest.Wait()
			m.advance()
		}
		counted := m.due()
		if o.LikeClientGo {
			counted = m.free()
		}
		if got := q.Len(); got != len(counted) {
			fail("Len is %d, want the keys %v", got, counted)
		}
		for e := range q.table.entries.all {
			if _, pending := m.pending[e.Key]; !pending && !m.running[e.Key] {
				fail("idle key %d is still held", e.Key)
			}
		}
	}
}
