package schedule

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/observe/queuemetrics"
)

// backOff fails a run that writes, so that the key has an echo and an hour until its retry.
func (w *world) backOff(custom bool) {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Hour, time.Hour)
	o := Options[string]{Queue: keyqueue.Options[string]{Meter: queuemetrics.New(""), RateLimiter: limiter}, OnCause: w.scheduler.onCause}
	if custom {
		o.Custom = workqueue.NewTypedRateLimitingQueue(limiter)
	}
	w.scheduler = New(o)
	w.scheduler.StartWork()
	w.begin()
	write, echo := w.edit(stamp)
	w.deliver(echo)
	w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{RateLimited: true})
	w.end(true, write)
}

func (w *world) expectNext(t *testing.T, awaits Awaiting, due time.Time, causes string) {
	t.Helper()
	synctest.Wait()
	if x := w.scheduler.Explain("key"); x.Awaits != awaits || !x.Due.Equal(due) || fmt.Sprint(x.Causes) != causes {
		t.Errorf("the next run awaits %d, at %s, for %s; want %d, at %s, for %s", x.Awaits, x.Due, x.Causes, awaits, due, causes)
	}
}

func (w *world) expectRun(t *testing.T, wait time.Duration, causes string) {
	t.Helper()
	if w.current, _ = w.scheduler.Next(); w.current.Wait() != wait || fmt.Sprint(w.current.Causes) != causes {
		t.Errorf("the key has waited %s for %s, want %s for %s", w.current.Wait(), w.current.Causes, wait, causes)
	}
}

func TestAnEditDuringABackOffIsTheCauseOfTheRun(t *testing.T) {
	for custom, due := range map[bool]time.Duration{false: time.Hour, true: 0} {
		inWorld(t, func(t *testing.T, w *world) {
			w.backOff(custom)
			defer w.scheduler.Close()
			var retry time.Time
			if due > 0 {
				retry = time.Now().Add(due)
			}
			w.expectNext(t, ForBackOff, retry, "[retry echo of w]")

			time.Sleep(time.Minute)
			_, edit := w.edit(recolor)
			w.deliver(edit)
			w.expectNext(t, ForWorker, time.Now(), "[update of w echo of w]")
			time.Sleep(time.Second)
			w.expectRun(t, time.Second, "[update of w echo of w]")
			w.expectNext(t, NoRun, time.Time{}, "[]")

			// So is one during the run that fails.
			_, edit = w.edit(recolor)
			w.deliver(edit)
			w.expectNext(t, ForWorker, time.Now(), "[update of w]")
			time.Sleep(time.Second)
			w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{RateLimited: true})
			w.end(true)
			w.expectRun(t, time.Second, "[update of w]")
			w.end(false)
		})
	}
}

func TestARetryThatIsDueWaitsForAWorkerAndStaysACause(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.backOff(false)
		defer w.scheduler.Close()
		due := time.Now().Add(time.Hour)
		time.Sleep(time.Hour + time.Minute)
		w.expectNext(t, ForWorker, due, "[retry echo of w]")
		_, edit := w.edit(recolor)
		w.deliver(edit)
		w.expectRun(t, time.Minute, "[retry echo of w update of w]")
		w.end(false)
	})
}

func TestTimersAndHotLoopsTellWhenTheKeyRunsNext(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.scheduler.StartWork()
		w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{After: time.Hour})
		w.expectNext(t, ForTimer, time.Now().Add(time.Hour), "[timer]")
		for range FreeSteps + 1 {
			w.spin(stamp)
		}
		w.expectNext(t, ForDelay, time.Now().Add(loopDelay), "[echo of w]")
	})
}

func TestAPositionForetellsTheOrderOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct {
			keyqueue.Tenant
			n int
		}
		s := New(Options[key]{
			Queue:          keyqueue.Options[key]{Meter: queuemetrics.New(""), TenantOf: func(k key) keyqueue.Tenant { return k.Tenant }},
			OnlyExceptions: true,
		})
		defer s.Close()
		add := func(cluster, namespace string, keys, priority int) key {
			tenant := keyqueue.Tenant{Cluster: cluster, Namespace: namespace}
			for n := range keys {
				time.Sleep(time.Millisecond)
				s.Add(key{tenant, n}, Cause{}, keyqueue.AddOpts{Priority: &priority})
			}
			return key{tenant, keys - 1}
		}
		last := add("eu", "shop", 101, 0)
		add("eu", "small", 10, 0)
		add("eu", "large", 2000, 0)
		add("us", "shop", 2000, 0)
		add("us", "urgent", 7, 5)
		add("us", "idle", 7, -5)
		s.Limit("eu", 2)

		got := *s.Explain(last).Position
		if diff := cmp.Diff(Position{Ahead: 420, Higher: 7, OtherTenants: 3, ClusterLimit: 2}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		before := 0
		for task, _ := s.Next(); task.Key != last; task, _ = s.Next() {
			s.Skip(&task)
			before++
		}
		if before != got.Ahead+got.Higher {
			t.Errorf("%d keys ran before the one at %+v", before, got)
		}
	})
}

func TestPendingKeysAreYieldedOnceEachAndWithoutTheLock(t *testing.T) {
	s := newScheduler(false, func(int, Cause, Decision) {})
	defer s.Close()
	const keys = 5000
	for key := range keys {
		s.Add(key, Cause{}, keyqueue.AddOpts{})
	}
	seen, yields := map[int]bool{}, 0
	for key := range s.AllPending() {
		seen[key], yields = s.Queue().Len() == keys, yields+1 // Len takes the lock
	}
	if len(seen) != keys || yields != keys {
		t.Errorf("%d keys in %d yields, want %d", len(seen), yields, keys)
	}
}

// BenchmarkAllPending also reports the mean time of a batch, which bounds that of a hold of the lock.
func BenchmarkAllPending(b *testing.B) {
	s := newScheduler(false, func(int, Cause, Decision) {})
	defer s.Close()
	for key := range 100_000 {
		s.Add(key, Cause{}, keyqueue.AddOpts{After: time.Hour})
	}
	holds := 0
	s.own.Scan(func(*keyqueue.Entry[int, keyState]) {}, func() bool {
		holds++
		return true
	})
	for b.Loop() {
		for range s.AllPending() {
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*holds), "ns/hold")
}
