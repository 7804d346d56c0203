package controller_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// slowSource adds one key at once, and syncs after a while.
type slowSource struct {
	takes  time.Duration
	starts atomic.Int32
}

func (s *slowSource) Start(_ context.Context, q requests) error {
	s.starts.Add(1)
	q.Add(named("a"))
	return nil
}

func (s *slowSource) WaitForSync(ctx context.Context) error {
	select {
	case <-time.After(s.takes):
		return nil
	case <-ctx.Done():
		return errors.New("the slow source is still busy")
	}
}

// counting returns a controller, and when each of its reconciles ended. They take a second.
func counting(t *testing.T, options controller.Options, sources ...source.Source) (controller.Controller, *journal[time.Duration]) {
	t.Helper()
	ends, begin := &journal[time.Duration]{}, time.Now()
	options.Logger = (&logbook{}).logger()
	options.Reconciler = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		time.Sleep(time.Second)
		ends.add(time.Since(begin))
		return reconcile.Result{}, nil
	})
	c, err := controller.NewUnmanaged(t.Name(), options)
	check(t, err)
	for _, src := range sources {
		check(t, c.Watch(src))
	}
	return c, ends
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestWorkersWaitForAllSourcesAndStartWaitsForWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ends := counting(t, controller.Options{}, &slowSource{takes: time.Second}, &slowSource{takes: time.Minute})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Millisecond)
		defer cancel()
		check(t, c.Start(ctx))
		if got := ends.all(); len(got) != 1 || got[0] != 61*time.Second {
			t.Errorf("reconciles ended at %v, want one at 1m1s", got)
		}
		wantError(t, c.Start(t.Context()), "more than once")
		wantError(t, c.Watch(&slowSource{}), "has stopped")
	})
}

func TestStartFailsWithTheCause(t *testing.T) {
	broken := source.Func(func(context.Context, requests) error { return errors.New("no route") })
	blocking := source.Func(func(ctx context.Context, _ requests) error { <-ctx.Done(); return nil })
	for want, c := range map[string]struct {
		source source.Source
		after  time.Duration
	}{
		"no route":       {broken, 0},
		"must not block": {blocking, 2 * time.Minute},
		"still busy":     {&slowSource{takes: time.Hour}, 2 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctrl, ends := counting(t, controller.Options{}, &slowSource{takes: time.Minute}, c.source)
			begin := time.Now()
			wantError(t, ctrl.Start(t.Context()), want, t.Name())
			if time.Since(begin) != c.after || len(ends.all()) > 0 {
				t.Errorf("%s: failed after %s and %d reconciles", want, time.Since(begin), len(ends.all()))
			}
		})
	}
}

func TestStoppingDuringSyncIsNoErrorAndFreesNameAndMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			c, _ := counting(t, controller.Options{}, &slowSource{takes: time.Hour})
			_, err := controller.NewUnmanaged(t.Name(), controller.Options{Reconciler: c})
			wantError(t, err, "already exists", "SkipNameValidation")
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			check(t, c.Start(ctx))
			cancel()
		}
		for _, name := range []string{"controller_runtime_reconcile_total", "workqueue_depth"} {
			if _, series := metrictest.Sum(t, name, "controller="+t.Name()); series > 0 {
				t.Errorf("%d series of %s are left", series, name)
			}
		}
	})
}

func TestWatchOnARunningControllerStartsTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ends := counting(t, controller.Options{})
		background(t, c.Start)
		synctest.Wait()
		check(t, c.Watch(&slowSource{}))
		time.Sleep(time.Minute)
		if len(ends.all()) != 1 {
			t.Errorf("%d reconciles, want 1", len(ends.all()))
		}
	})
}

func TestSourceStartedWithALongerContextEndsWithTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan event.GenericEvent)
		c, _ := counting(t, controller.Options{}, source.Func(func(_ context.Context, q requests) error {
			return source.Channel(events, handler.Funcs{}).Start(context.Background(), q)
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, c.Start(ctx))
		select {
		case events <- event.GenericEvent{}:
			t.Error("the source still reads its channel")
		default:
		}
	})
}

type warmer interface{ Warmup(context.Context) error }

func TestWarmupStartsSourcesButNoWorkers(t *testing.T) {
	for enabled, want := range map[bool]int32{true: 1, false: 0} {
		synctest.Test(t, func(t *testing.T) {
			src := &slowSource{takes: time.Second}
			c, ends := counting(t, controller.Options{EnableWarmup: &enabled}, src)
			check(t, c.(warmer).Warmup(t.Context()))
			time.Sleep(time.Hour)
			if src.starts.Load() != want || len(ends.all()) > 0 {
				t.Errorf("enabled %t: %d starts and %d reconciles before Start", enabled, src.starts.Load(), len(ends.all()))
			}
			background(t, c.Start)
			time.Sleep(time.Hour)
			if src.starts.Load() != 1 || len(ends.all()) != 1 {
				t.Errorf("enabled %t: %d starts and %d reconciles in all", enabled, src.starts.Load(), len(ends.all()))
			}
		})
	}
}

func TestStandbyThatIsNeverElectedFreesItsName(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			c, _ := counting(t, controller.Options{EnableWarmup: new(true)}, &slowSource{})
			check(t, c.(warmer).Warmup(t.Context()))
		})
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	r := reconcile.Func(nil)
	_, err := controller.NewUnmanaged("", controller.Options{Reconciler: r})
	wantError(t, err, "needs a name")
	_, err = controller.NewUnmanaged("x", controller.Options{})
	wantError(t, err, "Reconciler")
	_, err = controller.NewUnmanaged("x", controller.Options{Reconciler: r, CacheSyncTimeout: -1})
	wantError(t, err, "CacheSyncTimeout")
	_, err = controller.New("x", nil, controller.Options{Reconciler: r})
	wantError(t, err, "needs a manager")
}

// fragileQueue can be shut down only once, like controller-runtime's priority queue.
type fragileQueue struct {
	requests
	shutDowns *atomic.Int32
}

func (q fragileQueue) ShutDown() {
	q.shutDowns.Add(1)
	q.requests.ShutDown()
}

func TestQueueOfTheUsersIsShutDownOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shutDowns atomic.Int32
		c, _ := counting(t, controller.Options{NewQueue: func(_ string, limiter workqueue.TypedRateLimiter[reconcile.Request]) requests {
			return fragileQueue{workqueue.NewTypedRateLimitingQueue(limiter), &shutDowns}
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, c.Start(ctx))
		if n := shutDowns.Load(); n != 1 {
			t.Errorf("it was shut down %d times", n)
		}
	})
}

func TestStoppingResetsNoBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Millisecond, time.Hour)
		c, _ := counting(t, controller.Options{RateLimiter: limiter}, source.Func(func(_ context.Context, q requests) error {
			q.Add(named("running"))
			q.AddRateLimited(named("waiting"))
			return nil
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		check(t, c.Start(ctx))
		if n := limiter.NumRequeues(named("waiting")); n != 1 {
			t.Errorf("the limiter has %d failures of a key that never ran", n)
		}
	})
}
