package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

type requests = workqueue.TypedRateLimitingInterface[reconcile.Request]

func named(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// journal collects values from several goroutines.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

// add returns how many entries there are now.
func (j *journal[T]) add(entry T) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
	return len(j.entries)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

type logbook struct{ journal[string] }

func (l *logbook) logger() logr.Logger {
	return funcr.New(func(_, line string) { l.add(line) }, funcr.Options{})
}

func (l *logbook) containing(text string) []string {
	return slices.DeleteFunc(l.all(), func(line string) bool { return !strings.Contains(line, text) })
}

// background runs start until the test ends.
func background(t testing.TB, start func(context.Context) error) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := start(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

// runAlone starts a controller named after the test, and returns its queue.
func runAlone(t testing.TB, options controller.Options, r reconcile.Func) requests {
	t.Helper()
	options.Reconciler = r
	if options.Logger.GetSink() == nil {
		options.Logger = (&logbook{}).logger()
	}
	c, err := controller.NewUnmanaged(t.Name(), options)
	check(t, err)
	queues := make(chan requests, 1)
	check(t, c.Watch(source.Func(func(_ context.Context, q requests) error {
		queues <- q
		return nil
	})))
	background(t, c.Start)
	return <-queues
}

func TestResultsDecideWhenAKeyRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		failure := errors.New("failure")
		script := []struct {
			result reconcile.Result
			err    error
			panics bool
			wait   time.Duration
		}{
			{err: failure, wait: 5 * ms},
			{panics: true, wait: 10 * ms},
			{result: reconcile.Result{Requeue: true}, wait: 20 * ms},
			{result: reconcile.Result{RequeueAfter: time.Hour}, err: failure, wait: 40 * ms},
			{result: reconcile.Result{RequeueAfter: time.Second}, wait: time.Second},
			{err: failure, wait: 5 * ms},
			{err: failure, wait: 10 * ms},
			{err: reconcile.TerminalError(failure), wait: time.Minute - 1090*ms}, // until the test adds it
			{err: failure, wait: 5 * ms},
			{},
		}
		var runs journal[time.Time]
		var book logbook
		q := runAlone(t, controller.Options{Logger: book.logger()}, func(context.Context, reconcile.Request) (reconcile.Result, error) {
			step := script[runs.add(time.Now())-1]
			if step.panics {
				panic("on purpose")
			}
			return step.result, step.err
		})
		for range 2 {
			q.Add(named("a"))
			time.Sleep(time.Minute)
		}

		at := runs.all()
		if len(at) != len(script) {
			t.Fatalf("%d runs, want %d", len(at), len(script))
		}
		for i, step := range script[:len(script)-1] {
			if got := at[i+1].Sub(at[i]); got != step.wait {
				t.Errorf("run %d was followed after %s, want %s", i, got, step.wait)
			}
		}
		if lines := book.containing("on purpose"); len(lines) == 0 || !strings.Contains(lines[0], "worker_test.go") {
			t.Errorf("the panic was logged as %v", lines)
		}
		self := "controller=" + t.Name()
		for result, want := range map[string]float64{"error": 7, "requeue": 1, "requeue_after": 1, "success": 1} {
			metrictest.Expect(t, want, "controller_runtime_reconcile_total", self, "result="+result)
		}
		for name, want := range map[string]float64{
			"reconcile_errors_total": 7, "terminal_reconcile_errors_total": 1, "reconcile_panics_total": 1,
			"reconcile_time_seconds": 10, "max_concurrent_reconciles": 1, "active_workers": 0,
		} {
			metrictest.Expect(t, want, "controller_runtime_"+name, self)
		}
	})
}

func clientGo(_ string, limiter workqueue.TypedRateLimiter[reconcile.Request]) requests {
	return workqueue.NewTypedRateLimitingQueue(limiter)
}

func TestRequeueAfterATimeThatHasPassedBacksOff(t *testing.T) {
	for name, options := range map[string]controller.Options{
		"default": {}, "no priorities": {UsePriorityQueue: new(false)}, "client-go": {NewQueue: clientGo},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var runs journal[time.Duration]
				begin := time.Now()
				q := runAlone(t, options, func(context.Context, reconcile.Request) (reconcile.Result, error) {
					if runs.add(time.Since(begin)) == 5 {
						return reconcile.Result{}, nil
					}
					return reconcile.Result{RequeueAfter: time.Until(begin.Add(-time.Nanosecond))}, nil
				})
				q.Add(named("a"))
				time.Sleep(time.Minute)
				if got, want := fmt.Sprint(runs.all()), "[0s 5ms 15ms 35ms 75ms]"; got != want {
					t.Errorf("ran at %s, want %s", got, want)
				}
				metrictest.Expect(t, 4, "controller_runtime_reconcile_total", "controller="+t.Name(), "result=requeue")
				metrictest.Expect(t, 0, "controller_runtime_reconcile_errors_total", "controller="+t.Name())
			})
		})
	}
}

func TestPrioritiesApplyUnlessTheQueueHasNone(t *testing.T) {
	for name, c := range map[string]struct {
		options controller.Options
		want    string
	}{
		"default":   {controller.Options{}, "[first urgent first usual old]"},
		"off":       {controller.Options{UsePriorityQueue: new(false)}, "[first old usual urgent first]"},
		"client-go": {controller.Options{NewQueue: clientGo}, "[first old usual urgent first]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var order journal[string]
				q := runAlone(t, c.options, func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
					time.Sleep(time.Second)
					if order.add(req.Name) == 1 {
						return reconcile.Result{RequeueAfter: time.Millisecond, Priority: new(1)}, nil
					}
					return reconcile.Result{}, nil
				}).(queue.Queue[reconcile.Request])
				q.Add(named("first"))
				synctest.Wait()
				q.AddWithOpts(queue.AddOpts{Priority: new(queue.LowPriority)}, named("old"))
				q.Add(named("usual"))
				q.AddWithOpts(queue.AddOpts{Priority: new(2)}, named("urgent"))
				time.Sleep(time.Minute)
				if got := fmt.Sprint(order.all()); got != c.want {
					t.Errorf("ran %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestKeyAddedWhileItRunsRunsOnceMoreAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts journal[string]
		begin := time.Now()
		q := runAlone(t, controller.Options{MaxConcurrentReconciles: 4}, func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			starts.add(fmt.Sprint(req.Name, " at ", time.Since(begin)))
			time.Sleep(10 * time.Second)
			return reconcile.Result{}, nil
		})
		for _, name := range []string{"a", "a", "b", "a"} {
			q.Add(named(name))
			time.Sleep(time.Second)
		}
		metrictest.Expect(t, 2, "controller_runtime_active_workers", "controller="+t.Name())
		time.Sleep(time.Minute)
		if got, want := starts.all(), []string{"a at 0s", "b at 2s", "a at 10s"}; !slices.Equal(got, want) {
			t.Errorf("ran %v, want %v", got, want)
		}
	})
}

func TestContextHasLoggerIDAndTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var book logbook
		var ids journal[types.UID]
		q := runAlone(t, controller.Options{Logger: book.logger(), ReconciliationTimeout: time.Second}, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			<-ctx.Done()
			log.FromContext(ctx).Info("hello")
			ids.add(controller.ReconcileIDFromContext(ctx))
			return reconcile.Result{}, nil
		})
		q.Add(named("a"))
		q.Add(named("b"))
		time.Sleep(time.Minute)
		id, lines := ids.all(), book.containing("hello")
		if len(id) != 2 || id[0] == id[1] || !strings.HasSuffix(lines[1], fmt.Sprintf(`"name"="b" "reconcileID"=%q "causes"=["request via source.Func"]`, id[1])) {
			t.Errorf("the IDs are %v, and the lines %v", id, lines)
		}
		metrictest.Expect(t, 2, "controller_runtime_reconcile_timeouts_total", "controller="+t.Name())
	})
}

func TestPanicIsLoggedOnceAndReachesKubernetesPanicHandlers(t *testing.T) {
	var reported, logged string
	defer func(usual []func(context.Context, any)) { utilruntime.PanicHandlers = usual }(utilruntime.PanicHandlers)
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, value any) { reported += fmt.Sprint(value) })
	c, err := controller.NewUnmanaged(t.Name(), controller.Options{
		SkipNameValidation: new(true),
		Reconciler:         reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { panic("boom") }),
	})
	check(t, err)
	_, err = c.Reconcile(log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{})), named("a"))
	if err == nil || reported != "boom" || strings.Count(logged, `"stacktrace"`) != 1 || !strings.Contains(logged, t.Name()) {
		t.Errorf("returned %v, reported %q, and logged %s", err, reported, logged)
	}
}

func TestPanicIsPassedOnIfRecoveryIsOff(t *testing.T) {
	c, err := controller.NewUnmanaged(t.Name(), controller.Options{
		RecoverPanic: new(false), SkipNameValidation: new(true),
		Reconciler: reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { panic("fatal") }),
	})
	check(t, err)
	defer func() {
		if got := recover(); got != "fatal" {
			t.Errorf("recovered %v", got)
		}
	}()
	_, _ = c.Reconcile(log.IntoContext(t.Context(), logr.Discard()), named("a"))
}
