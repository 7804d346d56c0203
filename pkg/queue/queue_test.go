package queue_test

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/queue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var low = queue.AddOpts{Priority: new(queue.LowPriority)}

// take handles the next key.
func take[T comparable](q queue.Queue[T]) T {
	key, _ := q.Get()
	q.Done(key)
	return key
}

func TestOldWorkGetsOneTurnInTen(t *testing.T) {
	q := queue.New[string]("")
	q.AddWithOpts(low, "old1", "old2", "old3")
	var turns []string
	for range 30 {
		q.Add("fresh")
		turns = append(turns, take(q))
	}
	want := slices.Repeat([]string{"fresh"}, 30)
	want[9], want[19], want[29] = "old1", "old2", "old3"
	if !slices.Equal(turns, want) {
		t.Errorf("turns went to %v, want %v", turns, want)
	}
}

func TestPrioritiesOfTheUsersHoldStrictly(t *testing.T) {
	for _, c := range []struct{ busy, waiting int }{{5, 0}, {5, queue.LowPriority}, {0, -5}, {queue.LowPriority, -200}} {
		q := queue.New[string]("")
		q.AddWithOpts(queue.AddOpts{Priority: &c.waiting}, "waiting")
		for range 30 {
			q.AddWithOpts(queue.AddOpts{Priority: &c.busy}, "busy")
			if take(q) != "busy" {
				t.Errorf("priority %d went before %d", c.waiting, c.busy)
			}
		}
	}
}

func TestOldWorkDoesNotPassAPriorityOfTheUsers(t *testing.T) {
	q := queue.New[string]("")
	q.AddWithOpts(low, "old")
	q.AddWithOpts(queue.AddOpts{Priority: new(-5)}, "between")
	for range 30 {
		q.Add("fresh")
		if key := take(q); key != "fresh" {
			t.Fatalf("%q had a turn", key)
		}
	}
}

func TestKeyAddedWhileItRunsJoinsTheLineWhenDone(t *testing.T) {
	for name, q := range map[string]workqueue.TypedInterface[string]{"own": queue.New[string](""), "client-go": workqueue.NewTyped[string]()} {
		q.Add("busy")
		q.Get()
		q.Add("busy")
		q.Add("other")
		before := q.Len()
		q.Done("busy")
		after := q.Len()
		if next, _ := q.Get(); before != 1 || after != 2 || next != "other" {
			t.Errorf("%s: Len went from %d to %d, and %q is next", name, before, after, next)
		}
		q.ShutDown()
	}
}

func TestKeyDueInFiveHoursAndAddedNowRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		q.AddAfter("a", 5*time.Hour)
		q.Add("a")
		if q.Len() != 1 {
			t.Fatalf("%d keys are ready, want 1", q.Len())
		}
		take(q)
		time.Sleep(6 * time.Hour)
		if q.Len() != 0 {
			t.Error("the key ran a second time")
		}
	})
}

func TestLongestDelayDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		defer q.ShutDown()
		time.Sleep(time.Second)
		q.AddAfter("never", math.MaxInt64)
		q.AddAfter("soon", time.Second)
		time.Sleep(time.Hour)
		if q.Len() != 1 || take(q) != "soon" {
			t.Error("want only the key with the short delay")
		}
	})
}

func TestBackoffDoublesUpToItsLimitAndStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		wait := func() time.Duration {
			start := time.Now()
			q.AddRateLimited("a")
			take(q)
			return time.Since(start)
		}
		want := 5 * time.Millisecond
		for failure := 1; failure <= 100; failure++ {
			if got := wait(); got != want || q.NumRequeues("a") != failure {
				t.Fatalf("failure %d: waited %s and counted %d, want %s", failure, got, q.NumRequeues("a"), want)
			}
			want = min(2*want, 1000*time.Second)
		}
		q.Forget("a")
		if got := wait(); got != 5*time.Millisecond {
			t.Errorf("waited %s after Forget", got)
		}
	})
}

func TestShutDownHandsOutReadyKeysAndDropsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		q.Add("ready")
		q.AddAfter("delayed", time.Second)
		q.ShutDown()
		q.Add("late")
		time.Sleep(time.Minute)
		if key := take(q); key != "ready" {
			t.Errorf("got %q", key)
		}
		if key, shutdown := q.Get(); !shutdown || !q.ShuttingDown() {
			t.Errorf("got %q from a queue that should be finished", key)
		}
	})
}

func TestShutDownWithDrainWaitsForWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		q.Add("a")
		key, _ := q.Get()
		go q.Get() // must be released too
		time.AfterFunc(time.Minute, func() { q.Done(key) })
		start := time.Now()
		q.ShutDownWithDrain()
		if waited := time.Since(start); waited != time.Minute {
			t.Errorf("waited %s, want a minute", waited)
		}
	})
}

func TestShutDownEndsTheWaitForADrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[string]("")
		q.Add("stuck")
		q.Get()
		time.AfterFunc(time.Minute, q.ShutDown)
		start := time.Now()
		q.ShutDownWithDrain()
		if waited := time.Since(start); waited != time.Minute {
			t.Errorf("waited %s, want a minute", waited)
		}
	})
}

func TestWorkersNeverShareAKeyNorMissAnAdd(t *testing.T) {
	const keys, addsEach = 8, 5000
	q := queue.New[int]("")
	var busy [keys]atomic.Bool
	var added, seen [keys]atomic.Int64
	var workers, producers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for key, shutdown := q.Get(); !shutdown; key, shutdown = q.Get() {
				if busy[key].Swap(true) {
					t.Errorf("two workers have key %d", key)
				}
				seen[key].Store(added[key].Load())
				busy[key].Store(false)
				q.Done(key)
			}
		})
	}
	for key := range keys {
		producers.Go(func() {
			for range addsEach {
				added[key].Add(1)
				q.Add(key)
			}
		})
	}
	producers.Wait()
	q.ShutDown()
	workers.Wait()
	for key := range keys {
		if got := seen[key].Load(); got != addsEach {
			t.Errorf("the last run of key %d saw add %d of %d", key, got, addsEach)
		}
	}
}

func TestLogNamesKeysHandedOut(t *testing.T) {
	var logged string
	q := queue.New("", func(o *queue.Opts[string]) {
		o.Log = funcr.New(func(_, line string) { logged += line }, funcr.Options{Verbosity: 5})
	})
	q.Add("needle")
	take(q)
	if !strings.Contains(logged, `"key"="needle"`) {
		t.Errorf("logged %q", logged)
	}
}
