package keyqueue

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// newTenantQueue returns a queue of keys such as "cluster/namespace/name".
func newTenantQueue(t testing.TB) *Queue[string, struct{}] {
	q := New[string, struct{}](Options[string]{Meter: noMeter{}, TenantOf: func(key string) Tenant {
		cluster, rest, _ := strings.Cut(key, "/")
		namespace, _, _ := strings.Cut(rest, "/")
		return Tenant{cluster, namespace}
	}})
	t.Cleanup(q.ShutDown)
	return q
}

var low = AddOpts{Priority: new(LowPriority)}

func runNext(q *Queue[string, struct{}]) string {
	key, _ := q.Get()
	q.Done(key)
	return key
}

func TestClustersTakeTurnsAndWithinThemNamespaces(t *testing.T) {
	q := newTenantQueue(t)
	q.AddWithOpts(AddOpts{}, "eu/shop/a", "eu/shop/b", "eu/shop/c", "eu/bank/d", "us/shop/e", "us/shop/f")
	var order string
	for q.Len() > 0 {
		order += runNext(q)[len("eu/shop/"):]
	}
	if order != "aedfbc" {
		t.Errorf("the order is %s", order)
	}
}

func TestAClusterOfManyNamespacesGetsNoMoreTurns(t *testing.T) {
	q := newTenantQueue(t)
	for i := range 1000 {
		q.Add(fmt.Sprintf("wide/%d/a", i))
	}
	for i := range 1000 {
		q.Add(fmt.Sprintf("narrow/shop/%d", i))
	}
	for i := range 1000 {
		if first, second := runNext(q), runNext(q); first != fmt.Sprintf("wide/%d/a", i) || second != fmt.Sprintf("narrow/shop/%d", i) {
			t.Fatalf("round %d has %s and %s", i, first, second)
		}
	}
}

func TestRetriesLeaveAnotherNamespacesInitialListItsShare(t *testing.T) {
	q := newTenantQueue(t)
	for i := range 100 {
		q.Add(fmt.Sprint("/busy/changed", i))
		q.AddWithOpts(low, fmt.Sprint("/busy/listed", i))
	}
	const listed = 5
	for i := range listed {
		q.AddWithOpts(low, fmt.Sprint("/quiet/", i))
	}
	served := 0
	for range listed * 2 * fairTurn {
		key, priority, _ := q.GetWithPriority()
		if strings.HasPrefix(key, "/quiet/") {
			served++
		} else {
			q.AddWithOpts(AddOpts{Priority: &priority}, key)
		}
		q.Done(key)
	}
	if served != listed {
		t.Errorf("%d of its %d keys have run", served, listed)
	}
}

func TestALimitedClustersInitialListIsNotStarvedByItsChanges(t *testing.T) {
	for _, limitBetweenRuns := range []int{1, 0} {
		if !initialListRuns(t, limitBetweenRuns) {
			t.Errorf("with a limit of %d between its runs, none of ten went to its initial list", limitBetweenRuns)
		}
	}
}

func initialListRuns(t *testing.T, limitBetweenRuns int) bool {
	q := newTenantQueue(t)
	q.Limit("slow", 1)
	q.AddWithOpts(low, "slow/shop/listed", "fast/shop/listed")
	for range fairTurn {
		q.Add("slow/shop/changed")
		key, _ := q.Get()
		if key == "slow/shop/listed" {
			return true
		}
		// While the slow cluster is at its limit, LowPriority has a turn.
		q.AddWithOpts(low, runNext(q))
		q.Limit("slow", limitBetweenRuns)
		q.Done(key)
		q.Limit("slow", 1)
	}
	return false
}

func TestWorkersWaitForALimitAndWakeWhenItRises(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTenantQueue(t)
		var running atomic.Int32
		var workers sync.WaitGroup
		finish := make(chan struct{})
		for range 4 {
			workers.Go(func() {
				for key, shutdown := q.Get(); !shutdown; key, shutdown = q.Get() {
					running.Add(1)
					<-finish
					running.Add(-1)
					q.Done(key)
				}
			})
		}
		expect := func(when string, wantRunning, wantQueued int) {
			t.Helper()
			if synctest.Wait(); int(running.Load()) != wantRunning || q.Len() != wantQueued {
				t.Errorf("%s, %d keys run and %d wait, want %d and %d", when, running.Load(), q.Len(), wantRunning, wantQueued)
			}
		}

		q.Limit("eu", 0)
		for i := range 6 {
			q.AddWithOpts(AddOpts{Priority: new(7)}, fmt.Sprint("eu/shop/", i))
		}
		expect("while the cluster is held", 0, 6)
		q.AddWithOpts(low, "us/shop/a")
		expect("with a key of another", 1, 6)
		finish <- struct{}{}
		q.Limit("eu", 2)
		expect("with a limit of two", 2, 4)
		q.Limit("eu", 1)
		finish <- struct{}{}
		expect("once the limit has fallen", 1, 4)
		finish <- struct{}{}
		expect("after a run at the limit", 1, 3)
		q.Limit("eu", Unlimited)
		expect("without a limit", 4, 0)
		close(finish)
		q.ShutDown()
		workers.Wait()
	})
}

func TestTheEndOfARunAtTheLimitWakesAnotherWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTenantQueue(t)
		q.Limit("eu", 1)
		q.AddWithOpts(AddOpts{}, "eu/shop/a", "eu/shop/b")
		first, _ := q.Get()
		second := make(chan string)
		go func() { second <- runNext(q) }()
		synctest.Wait()
		q.Done(first)
		if got := <-second; got != "eu/shop/b" {
			t.Errorf("it got %s", got)
		}
	})
}

// BenchmarkTurns passes batches of 10,000 keys through a queue, while other clusters' keys are held.
func BenchmarkTurns(b *testing.B) {
	for _, c := range []struct{ clusters, namespaces, held int }{{1, 1, 0}, {1, 10_000, 0}, {200, 10_000, 0}, {200, 10_000, 1000}} {
		b.Run(fmt.Sprintf("clusters=%d/namespaces=%d/held=%d", c.clusters, c.namespaces, c.held), func(b *testing.B) {
			q := newTenantQueue(b)
			for i := range c.held {
				q.Limit(fmt.Sprint("held-", i), 0)
				q.Add(fmt.Sprintf("held-%d/shop/web", i))
			}
			keys := make([]string, 10_000)
			for i := range keys {
				keys[i] = fmt.Sprintf("%d/%d/%d", i%c.clusters, i%c.namespaces, i)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for left := b.N; left > 0; left -= len(keys) {
				batch := keys[:min(left, len(keys))]
				q.AddWithOpts(AddOpts{}, batch...)
				for range batch {
					runNext(q)
				}
			}
		})
	}
}
