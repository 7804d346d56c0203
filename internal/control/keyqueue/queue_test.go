package keyqueue

import (
	"fmt"
	"maps"
	"math/rand/v2"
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

type operation struct{ Kind, Key, Priority, Seconds int }

// The kinds of operation.
const (
	add = iota
	get
	done
	reserve
	sleep
	limit
	dropCluster
)

const steps, stopsAt = 400, 370

func operations(keys int, kinds ...int) *rapid.Generator[[]operation] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) operation {
		return operation{
			Kind:     rapid.SampledFrom(kinds).Draw(t, "kind"),
			Key:      rapid.IntRange(0, keys-1).Draw(t, "key"),
			Priority: rapid.SampledFrom([]int{0, LowPriority, 7, -3}).Draw(t, "priority"),
			Seconds:  rapid.IntRange(0, 3).Draw(t, "seconds"),
		}
	}), steps, steps)
}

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
		script := operations(7, add, add, get, done, reserve, sleep).Example(seed)
		if seed%2 == 1 {
			script = withBacklog(script)
		}
		for _, o := range []Options[int]{{}, {StrictPriorities: true}, {LikeClientGo: true}} {
			synctest.Test(t, func(t *testing.T) { play(t, seed, o, script) })
		}
	}
}

// tenantScript has adds and runs for the most part, and for an odd seed only the two usual priorities.
func tenantScript(seed int) (script []operation) {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	kinds := slices.Concat(slices.Repeat([]int{add, add, get, get, done, done, reserve}, 6), []int{sleep, sleep, limit, limit, dropCluster})
	priorities := []int{0, 0, 0, LowPriority, 7, -3}[:6-2*(seed%2)]
	for range steps {
		op := operation{Kind: kinds[rng.IntN(len(kinds))], Key: rng.IntN(18), Priority: priorities[rng.IntN(len(priorities))], Seconds: rng.IntN(4)}
		if op.Kind == add && rng.IntN(4) > 0 {
			op.Seconds = 0
		}
		script = append(script, op)
	}
	return script
}

func TestTenantsTakeTurnsAsInAPlainModel(t *testing.T) {
	tenantOf := func(key int) Tenant { return Tenant{Cluster: "aaabbc"[key%6:][:1], Namespace: "xxyzy"[key%5:][:1]} }
	for seed := range 100 {
		for _, o := range []Options[int]{{TenantOf: tenantOf}, {TenantOf: tenantOf, IgnorePriorities: true, LikeClientGo: true}} {
			synctest.Test(t, func(t *testing.T) { play(t, seed, o, tenantScript(seed)) })
		}
	}
}

func play(t *testing.T, seed int, o Options[int], script []operation) {
	o.Meter = noMeter{}
	q := New[int, struct{}](o)
	m, waiting := newModel(o), overtakers{}
	for step, op := range script {
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d, %+v, step %d: %s", seed, o, step, fmt.Sprintf(format, args...))
		}
		if running := slices.Sorted(maps.Keys(m.running)); o.TenantOf != nil && len(running) > 0 && (op.Kind == done || op.Kind == reserve) {
			op.Key = running[op.Key%len(running)] // among many keys, few guesses would hit one
		}
		cluster := m.tenant(op.Key).Cluster
		switch delay := time.Duration(op.Seconds) * time.Second; {
		case step == stopsAt:
			q.ShutDown()
			m.shutDown()
		case op.Kind == add:
			q.AddWithOpts(AddOpts{After: delay, Priority: &op.Priority}, op.Key)
			m.add(op.Key, op.Priority, time.Now().Add(delay))
		case op.Kind == get && (len(m.takable()) > 0 || m.stopped):
			key, priority, shutdown := q.GetWithPriority()
			for _, p := range m.parties(key) {
				if wronged, ok := waiting.serve(p); ok && !shutdown {
					fail("%+v has waited for two turns of %+v", wronged, p)
				}
			}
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
		case op.Kind == limit:
			workers := []int{0, 1, 2, Unlimited}[op.Seconds]
			q.Limit(cluster, workers)
			m.limit(cluster, workers)
		case op.Kind == dropCluster && m.runningIn(cluster) == 0:
			q.DropCluster(cluster, func(*struct{}) {})
			m.dropCluster(cluster)
		default:
			time.Sleep(delay)
			synctest.Wait()
			m.advance()
		}
		waiting.update(m)
		if got, want := q.table.ready.hasNext(), m.takable(); got != (len(want) > 0) {
			fail("a worker would go on: %t, with the keys %v", got, want)
		}
		if r := &q.table.ready; r.clusters.len+r.leaders.len != len(m.joined) || r.quotas.Len() != len(m.limits) {
			fail("%d lines and %d limits are held, want %v and %v", r.clusters.len+r.leaders.len, r.quotas.Len(), m.joined, m.limits)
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
