package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/internal/testing/testapi"
)

// plainKey is the plain meaning of a key's entry. Its place in the queue is kept beside it.
type plainKey struct {
	world      world
	causes     map[Trigger]int
	timer      time.Time
	failures   int
	backingOff bool
	run        *Task[int]
	writes     []hooks.Write
	held       []Trigger
}

// reference drives a Scheduler, and works out beside it what that must do.
type reference struct {
	scheduler *Scheduler[int]
	keys      []*plainKey

	due      map[int]time.Time // of the pending keys
	priority map[int]int
	running  map[int]bool
}

func (r *reference) add(key, priority int, due time.Time) {
	if earlier, pending := r.due[key]; pending {
		priority, due = max(priority, r.priority[key]), slices.MinFunc([]time.Time{earlier, due}, time.Time.Compare)
	}
	r.due[key], r.priority[key] = due, priority
}

// ready returns the priority of each key that a worker could take.
func (r *reference) ready() map[int]int {
	ready := maps.Clone(r.priority)
	maps.DeleteFunc(ready, func(key, _ int) bool {
		due, pending := r.due[key]
		return !pending || r.running[key] || due.After(time.Now())
	})
	return ready
}

func (r *reference) wake(key int, trigger Trigger, wasHeld bool) {
	k := r.keys[key]
	switch {
	case k.run != nil:
		k.held = append(k.held, trigger)
		return
	case (trigger != Echo || !k.backingOff) && (wasHeld || r.due[key].After(time.Now())):
		delete(k.causes, Retry)
	}
	switch {
	case trigger == InitialList:
		k.causes[trigger] = 1
		r.add(key, keyqueue.LowPriority, time.Now())
		return
	case trigger != Echo || !k.backingOff:
		r.add(key, 0, time.Now())
	}
	k.causes[trigger]++
}

func (r *reference) event(key int, trigger Trigger) {
	k := r.keys[key]
	write, e := k.world.edit(stamp)
	switch trigger {
	case InitialList:
		e = change.Event{New: e.New, InitialList: true}
	case Echo:
		k.writes = append(k.writes, write)
	}
	r.scheduler.Add(key, Cause{Change: e}, keyqueue.AddOpts{Priority: PriorityOf(e)})
	r.wake(key, trigger, false)
}

func (r *reference) setTimer(key int, after time.Duration) {
	r.scheduler.Add(key, Cause{}, keyqueue.AddOpts{After: after})
	r.add(key, 0, time.Now().Add(after))
	if k, due := r.keys[key], time.Now().Add(after); k.timer.IsZero() || due.Before(k.timer) {
		k.timer = due
	}
}

func (r *reference) next() error {
	ready := r.ready()
	run, _ := r.scheduler.Next()
	k, got := r.keys[run.Key], map[Trigger]int{}
	for _, c := range run.Causes {
		got[c.Trigger] += 1 + c.Others
	}
	if !k.timer.IsZero() && !k.timer.After(time.Now()) {
		k.causes[Timer] = 1
	}
	if priority, ok := ready[run.Key]; !ok || priority != run.Priority || !maps.Equal(got, k.causes) {
		return fmt.Errorf("key %d runs at priority %d for %v, want one of %v, for %v", run.Key, run.Priority, got, ready, k.causes)
	}
	delete(r.due, run.Key)
	r.running[run.Key], k.run, k.causes, k.timer = true, &run, map[Trigger]int{}, time.Time{}
	return nil
}

func (r *reference) finish(key int, failed bool) {
	k := r.keys[key]
	if failed {
		r.scheduler.Add(key, Cause{}, keyqueue.AddOpts{RateLimited: true})
		r.add(key, 0, time.Now().Add(5*time.Millisecond<<k.failures))
		k.causes[Retry] = 1
		k.failures++
	} else {
		r.scheduler.Queue().Forget(key)
		k.failures = 0
	}
	r.scheduler.Finish(k.run, End{Ended: time.Now(), Writes: k.writes, BackingOff: failed})
	delete(r.running, key)
	k.run, k.writes, k.backingOff = nil, nil, failed
	for _, trigger := range k.held {
		r.wake(key, trigger, true)
	}
	k.held = nil
}

func (r *reference) step(random *rand.Rand) error {
	key := random.IntN(len(r.keys))
	switch k, op := r.keys[key], random.IntN(12); {
	case op == 0:
		r.event(key, Updated)
	case op == 1:
		r.event(key, InitialList)
	case op == 2:
		r.setTimer(key, time.Duration(1+random.IntN(30))*time.Millisecond)
	case op <= 4 && k.run != nil:
		r.event(key, Echo)
	case op <= 8 && k.run != nil:
		r.finish(key, k.failures < 10 && random.IntN(2) == 0)
	case op <= 10 && len(r.ready()) > 0:
		return r.next()
	default:
		time.Sleep(time.Duration(random.IntN(4)) * time.Millisecond)
		synctest.Wait()
	}
	return nil
}

func (r *reference) check() error {
	want := State{Started: true, Running: len(r.running)}
	for key, k := range r.keys {
		if due, pending := r.due[key]; pending && !due.After(time.Now()) || len(k.held) > 0 {
			want.Queued++
		}
		if got := r.scheduler.Queue().NumRequeues(key); got != k.failures {
			return fmt.Errorf("key %d has %d failures, want %d", key, got, k.failures)
		}
		want.Retries += k.causes[Retry]
		if k.causes[Updated]+k.causes[InitialList] > 0 || k.causes[Echo] > 0 && !k.backingOff {
			want.Woken++
		}
		if !k.timer.IsZero() {
			if want.Timers++; want.NextTimer.IsZero() || k.timer.Before(want.NextTimer) {
				want.NextTimer = k.timer
			}
		}
	}
	if got := r.scheduler.State(); got != want {
		return fmt.Errorf("the state is %+v, want %+v", got, want)
	}
	return nil
}

func TestSchedulerAgreesWithAPlainReference(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			r := &reference{
				due: map[int]time.Time{}, priority: map[int]int{}, running: map[int]bool{},
				scheduler: newScheduler(true, func(int, Cause, Decision) {}),
			}
			defer r.scheduler.Close()
			r.scheduler.StartWork()
			for key := range 4 {
				k := &plainKey{causes: map[Trigger]int{}}
				k.world.widget = &testapi.Widget{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(key)), ResourceVersion: "1"}}
				r.keys = append(r.keys, k)
			}
			random := rand.New(rand.NewPCG(seed, 0))
			for step := range 400 {
				if err := cmp.Or(r.step(random), r.check()); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			}

			for len(r.running)+len(r.due) > 0 {
				for key := range r.running {
					r.finish(key, false)
				}
				time.Sleep(time.Minute)
				synctest.Wait()
				for len(r.ready()) > 0 {
					if err := r.next(); err != nil {
						t.Fatalf("seed %d, at the end: %v", seed, err)
					}
				}
			}
			if n := known(r.scheduler); n > 0 {
				t.Errorf("seed %d: %d idle keys are still known", seed, n)
			}
		})
	}
}

func TestCustomQueueOrdersTheKeysAndTheSchedulerKeepsTheirCauses(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		custom := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Hour, time.Hour))
		w.scheduler = New(Options[string]{Queue: keyqueue.Options[string]{Meter: queuemetrics.New("")}, Custom: custom, OnCause: w.scheduler.onCause})
		defer w.scheduler.Close()
		w.scheduler.StartWork()
		w.begin()
		write, echo := w.edit(stamp)
		w.deliver(echo)
		w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{RateLimited: true})
		w.end(true, write)

		failed := time.Now()
		run, _ := w.scheduler.Next()
		if got := fmt.Sprint(run.Causes); time.Since(failed) != time.Hour || got != "[retry echo of w]" || custom.NumRequeues("key") != 1 {
			t.Errorf("the key ran after %s for %s", time.Since(failed), got)
		}
		w.scheduler.Skip(&run)
		time.Sleep(time.Minute)
		if state := w.scheduler.State(); state != (State{Started: true}) || known(w.scheduler) > 0 {
			t.Errorf("the key is still known, and the state is %+v", state)
		}
	})
}

// sieve is a queue of the user's that drops all keys but "kept".
type sieve struct {
	workqueue.TypedRateLimitingInterface[string]
}

func (q sieve) Add(key string) {
	if key == "kept" {
		q.TypedRateLimitingInterface.Add(key)
	}
}

func (sieve) AddAfter(string, time.Duration) {}
func (sieve) AddRateLimited(string)          {}

func TestKeysThatACustomQueueDropsAreForgotten(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		custom := sieve{workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())}
		s := New(Options[string]{Queue: keyqueue.Options[string]{Meter: queuemetrics.New("")}, Custom: custom, OnCause: w.scheduler.onCause})
		defer s.Close()
		s.StartWork()
		_, edit := w.edit(stamp)
		s.Add("kept", Cause{Change: edit}, keyqueue.AddOpts{})
		s.Add("edited", Cause{Change: edit}, keyqueue.AddOpts{})
		s.Add("listed", Cause{Change: change.Event{New: edit.New, InitialList: true}}, keyqueue.AddOpts{})
		s.Add("timer", Cause{}, keyqueue.AddOpts{After: 30 * time.Minute})
		s.Add("retry", Cause{}, keyqueue.AddOpts{RateLimited: true})
		expectAfter := func(pause time.Duration, want int) {
			t.Helper()
			time.Sleep(pause)
			s.Add("latest", Cause{}, keyqueue.AddOpts{})
			if got := known(s) - 1; got != want {
				t.Errorf("%d earlier keys are known, want %d", got, want)
			}
		}
		expectAfter(5*time.Minute, 5) // The queue has a backlog.
		task, _ := s.Next()
		if got := fmt.Sprint(task.Causes); got != "[update of w]" {
			t.Errorf("the key that has waited runs for %s", got)
		}
		s.Finish(&task, End{Ended: time.Now()})
		expectAfter(5*time.Minute, 2)
		expectAfter(30*time.Minute, 1)
		expectAfter(30*time.Minute, 0)
	})
}

// measured is a queue of the user's that counts the calls of Len, which may walk the whole queue.
type measured struct {
	workqueue.TypedRateLimitingInterface[string]
	calls int
}

func (q *measured) Len() int {
	q.calls++
	return q.TypedRateLimitingInterface.Len()
}

func TestACustomQueuesBacklogIsNotMeasuredAtEachAdd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		custom := &measured{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())}
		s := New(Options[string]{Queue: keyqueue.Options[string]{Meter: queuemetrics.New("")}, Custom: custom, OnCause: w.scheduler.onCause})
		defer s.Close()
		s.Add("waiting", Cause{}, keyqueue.AddOpts{})
		time.Sleep(5 * time.Minute)
		custom.calls = 0
		for range 100 {
			s.Add("another", Cause{}, keyqueue.AddOpts{})
		}
		if custom.calls > 1 {
			t.Errorf("100 adds made %d calls of Len", custom.calls)
		}
	})
}

// broken is an object that doesn't decode, until it is mended.
type broken struct {
	change.Stored
	mended bool
}

func (*broken) Key() types.NamespacedName  { return types.NamespacedName{Name: "bad"} }
func (*broken) Cluster() string            { return "" }
func (b *broken) Undecoded() change.Stored { return b }
func (b *broken) StillUndecodable() bool   { return !b.mended }

func TestKeyQueuedOnlyForAnUndecodableObjectNeedNotRunOnceThatIsMended(t *testing.T) {
	type add = func(*world, Cause)
	bad := func(w *world, c Cause) { w.scheduler.Add("key", c, keyqueue.AddOpts{}) }
	other := func(w *world, _ Cause) { w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{}) }
	fails := func(err error) add {
		return func(w *world, _ Cause) {
			run, _ := w.scheduler.Next()
			w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{RateLimited: true})
			w.scheduler.Finish(&run, End{Ended: time.Now(), Err: err, BackingOff: true})
		}
	}
	onIt, otherwise := fails(&informer.UndecodableError{}), fails(errors.New("no disk"))
	for name, c := range map[string]struct {
		keys     Unfiltered
		steps    []add
		needless bool
	}{
		"no other cause":               {UnfilteredOthers, []add{bad, bad}, true},
		"another cause before":         {UnfilteredSelf, []add{other, bad}, false},
		"another cause after":          {UnfilteredSelf, []add{bad, other}, false},
		"its own retries":              {UnfilteredSelf, []add{bad, otherwise, otherwise}, true},
		"an owner that fails on it":    {UnfilteredOthers, []add{bad, onIt, onIt}, true},
		"an owner with its own errors": {UnfilteredOthers, []add{bad, otherwise, onIt}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				object := &broken{}
				for _, step := range c.steps {
					step(w, Cause{Change: change.Event{New: object}, Unfiltered: c.keys})
				}
				object.mended = true
				if run, _ := w.scheduler.Next(); run.Needless != c.needless {
					t.Errorf("the run is needless: %t", run.Needless)
				}
			})
		})
	}
}

func TestEventOfARunningKeyKeepsItsPlaceUnlessItIsLeftToTheRetry(t *testing.T) {
	for name, c := range map[string]struct {
		echo, fails bool
		want        []string
	}{
		"another's event":         {false, false, []string{"before", "key", "after"}},
		"another's, in a failure": {false, true, []string{"before", "key", "after"}},
		"echo":                    {true, false, []string{"before", "key", "after"}},
		"echo of a failure":       {true, true, []string{"before", "after"}},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			q := w.scheduler.Queue()
			w.begin()
			write, e := w.edit(stamp)
			q.Add("before")
			w.deliver(e)
			q.Add("after")
			if q.Len() != 3 {
				t.Errorf("%s: Len is %d during the run, want 3", name, q.Len())
			}
			if c.fails {
				w.scheduler.Add("key", Cause{}, keyqueue.AddOpts{RateLimited: true})
			}
			if c.echo {
				w.end(c.fails, write)
			} else {
				w.end(c.fails)
			}
			var turns []string
			for q.Len() > 0 {
				task, _ := w.scheduler.Next()
				turns = append(turns, task.Key)
			}
			if !slices.Equal(turns, c.want) {
				t.Errorf("%s: turns went to %v, want %v", name, turns, c.want)
			}
		})
	}
}

func TestOnlyWithoutPrioritiesAKeyIsHandedOutAfterShutDown(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := New(Options[string]{Queue: keyqueue.Options[string]{Meter: queuemetrics.New(""), IgnorePriorities: plain}})
		s.Queue().Add("key")
		s.ShutDown()
		if _, ok := s.Next(); ok != plain {
			t.Errorf("IgnorePriorities is %t, and Next reports %t", plain, ok)
		}
	}
}
