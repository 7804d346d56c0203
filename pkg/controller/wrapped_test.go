package controller_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

type (
	embeddingQueue      struct{ requests }
	embeddingHandler    struct{ handler.EventHandler }
	embeddingPredicate  struct{ predicate.Predicate }
	embeddingReconciler struct{ reconcile.Reconciler }
	embeddingSource     struct{ source.SyncingSource }
)

// forwardingQueue passes only Add on, to a queue in a named field, and may change the key's type.
type forwardingQueue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K] // nil

	to      requests
	convert func(K) reconcile.Request
}

func (q forwardingQueue[K]) Add(key K) { q.to.Add(q.convert(key)) }

func forwarding(to requests) requests {
	return forwardingQueue[reconcile.Request]{to: to, convert: func(key reconcile.Request) reconcile.Request { return key }}
}

// startingSource has a source in a named field, and decides how that is started.
type startingSource[K comparable] struct {
	inner source.TypedSyncingSource[K]
	with  func(context.Context, requests) (context.Context, workqueue.TypedRateLimitingInterface[K])
}

func (s startingSource[K]) Start(ctx context.Context, q requests) error {
	return s.inner.Start(s.with(ctx, q))
}

func (s startingSource[K]) WaitForSync(ctx context.Context) error { return s.inner.WaitForSync(ctx) }

func withQueue(inner source.SyncingSource, wrap func(requests) requests) source.SyncingSource {
	return startingSource[reconcile.Request]{inner, func(ctx context.Context, q requests) (context.Context, requests) { return ctx, wrap(q) }}
}

// forwardingHandler has a handler in a named field, and decides on the queue that it gets.
func forwardingHandler(inner handler.EventHandler, wrap func(requests) requests) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q requests) { inner.Create(ctx, e, wrap(q)) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q requests) { inner.Update(ctx, e, wrap(q)) },
	}
}

// parts are what an operator's controller is made of. A wrapping replaces some.
type parts struct {
	o          *operator
	handler    handler.EventHandler
	predicate  predicate.Predicate
	reconciler reconcile.Reconciler
	options    controller.Options
	source     source.SyncingSource // if nil, kind()
}

func (p *parts) kind() source.SyncingSource {
	return source.Kind[client.Object](p.o.GetCache(), &testapi.Widget{}, p.handler, p.predicate)
}

var wrappings = map[string]func(*parts){
	"nothing":         func(*parts) {},
	"source embedded": func(p *parts) { p.source = embeddingSource{p.kind()} },
	"source in a field, twice": func(p *parts) {
		same := func(q requests) requests { return q }
		p.source = withQueue(withQueue(p.kind(), same), same)
	},
	"context replaced": func(p *parts) {
		p.source = startingSource[reconcile.Request]{p.kind(), func(_ context.Context, q requests) (context.Context, requests) {
			return context.Background(), q
		}}
	},
	"queue embedded":   func(p *parts) { p.source = withQueue(p.kind(), func(q requests) requests { return embeddingQueue{q} }) },
	"queue in a field": func(p *parts) { p.source = withQueue(p.kind(), forwarding) },
	"queue twice":      func(p *parts) { p.source = withQueue(withQueue(p.kind(), forwarding), forwarding) },
	"queue and a context that never ends": func(p *parts) {
		p.source = startingSource[reconcile.Request]{p.kind(), func(ctx context.Context, q requests) (context.Context, requests) {
			return context.WithoutCancel(ctx), forwarding(q)
		}}
	},
	"queue of another key type": func(p *parts) {
		names := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} })
		inner := source.TypedKind[client.Object](p.o.GetCache(), &testapi.Widget{}, names, p.predicate)
		p.source = startingSource[string]{inner, func(ctx context.Context, q requests) (context.Context, workqueue.TypedRateLimitingInterface[string]) {
			return ctx, forwardingQueue[string]{to: q, convert: func(name string) reconcile.Request {
				return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: p.o.name, Name: name}}
			}}
		}}
	},
	"queue that its handler knows": func(p *parts) {
		p.handler = forwardingHandler(p.handler, func(q requests) requests { return q.(embeddingQueue) })
		p.source = withQueue(p.kind(), func(q requests) requests { return embeddingQueue{q} })
	},
	"controller's queue": func(p *parts) {
		p.options.NewQueue = func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) requests {
			return struct{ queue.Queue[reconcile.Request] }{queue.New(name, func(o *queue.Opts[reconcile.Request]) { o.RateLimiter = limiter })}
		}
	},
	"handler embedded":           func(p *parts) { p.handler = embeddingHandler{embeddingHandler{p.handler}} },
	"handler with its own queue": func(p *parts) { p.handler = forwardingHandler(forwardingHandler(p.handler, forwarding), forwarding) },
	"predicate embedded":         func(p *parts) { p.predicate = embeddingPredicate{embeddingPredicate{p.predicate}} },
	"predicate in a field":       func(p *parts) { p.predicate = predicate.Funcs{CreateFunc: p.predicate.Create} },
	"reconciler embedded":        func(p *parts) { p.reconciler = embeddingReconciler{embeddingReconciler{p.reconciler}} },
	"reconciler in a field":      func(p *parts) { p.reconciler = reconcile.Func(p.reconciler.Reconcile) },
}

// wrapped returns the parts of a controller of the widgets "w" and "ignored". The first is
// reconciled by writing an error to its status.
func (o *operator) wrapped(wrap func(*parts)) *parts {
	for _, name := range []string{"w", "ignored"} {
		check(o.t, o.outsider.Create(o.t.Context(), &testapi.Widget{ObjectMeta: o.meta(name), Spec: testapi.WidgetSpec{Replicas: 1}}))
	}
	p := &parts{
		o: o, handler: &handler.EnqueueRequestForObject{},
		predicate: predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() != "ignored" }),
		options:   controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)},
		reconciler: reconcile.AsReconciler(o.Client, widgetFunc(func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
			o.runs.Add(1)
			o.lastColor.Store(w.Spec.Color)
			return reconcile.Result{}, errors.Join(statusWrites["patch"](ctx, o, w), errors.New("still broken"))
		})),
	}
	if wrap(p); p.source == nil {
		p.source = p.kind()
	}
	return p
}

// awaitCause waits for a reconcile with a cause that begins so.
func (w *witness) awaitCause(t *testing.T, prefix string) {
	t.Helper()
	testenv.Eventually(t, prefix, func() (ok bool) {
		w.locked(func() {
			for _, r := range w.reports {
				ok = ok || slices.ContainsFunc(r.Causes, func(c schedule.Cause) bool { return strings.HasPrefix(c.String(), prefix) })
			}
		})
		return ok
	})
}

// gate is a source that syncs when it is closed.
type gate chan struct{}

func (gate) Start(context.Context, requests) error { return nil }

func (g gate) WaitForSync(ctx context.Context) error {
	select {
	case <-g:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func TestWrappersKeepCausesEchoesAndLowPriority(t *testing.T) {
	for name, wrap := range wrappings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			w := o.observed()
			p, workers := o.wrapped(wrap), make(gate)
			b := builder.ControllerManagedBy(o.Manager).Named(o.name).WithOptions(p.options)
			check(t, b.WatchesRawSource(p.source).WatchesRawSource(workers).Complete(p.reconciler))
			background(t, o.Start)

			testenv.Eventually(t, "the initial list", func() (ok bool) {
				w.locked(func() { ok = w.controller.Queued != nil && w.controller.Queued() == 1 })
				return ok
			})
			metrictest.Expect(t, 1, "workqueue_depth", "name="+o.name, "priority=-100")
			close(workers)
			w.awaitCause(t, "initial list")
			testenv.Eventually(t, "the first echo", func() bool { return o.delayed("backoff") == 1 })
			o.recolor("red")
			w.awaitCause(t, "update of Widget "+o.name+"/w by outsider")
			testenv.Eventually(t, "the second echo", func() bool { return o.delayed("backoff") == 2 })
			w.locked(func() {
				if o.runs.Load() != 2 || len(w.filtered) != 1 || len(o.book.containing("queue of its own")) > 0 {
					t.Errorf("%d runs, the filtered events %q, and the log %q", o.runs.Load(), w.filtered, o.book.all())
				}
			})
		})
	}
}

// A replica's sources sync before it has slots, so only a replay brings the key.
func TestWrappersKeepTheReplayOfAShardedController(t *testing.T) {
	for _, name := range []string{"context replaced", "queue twice", "queue of another key type"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			w := o.observed(func(options *manager.Options) {
				options.LeaderElection, options.LeaderElectionNamespace, options.LeaderElectionID = true, o.name, "leader"
			})
			p := o.wrapped(wrappings[name])
			check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).WithOptions(p.options).WatchesRawSource(p.source).Sharded().Complete(p.reconciler))
			background(t, o.Start)
			w.awaitCause(t, "take over")
			testenv.Eventually(t, "an echo", func() bool { return o.delayed("backoff") > 0 })
			testenv.Eventually(t, "the replay to reach the predicate", func() (ok bool) {
				w.locked(func() { ok = len(w.filtered) > 1 })
				return ok
			})
		})
	}
}

func TestControllerStopsAndAwaitsASourceThatHasItsOwnQueue(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	events := make(chan event.GenericEvent, 1)
	var handled atomic.Bool
	slow := handler.Funcs{GenericFunc: func(ctx context.Context, _ event.GenericEvent, _ requests) {
		stop()
		<-ctx.Done()
		time.Sleep(100 * time.Millisecond) // for a controller that doesn't wait to return
		handled.Store(true)
	}}
	c, _ := counting(t, controller.Options{}, source.Func(func(ctx context.Context, q requests) error {
		return source.Channel(events, slow).Start(context.WithoutCancel(ctx), forwarding(q))
	}))
	events <- event.GenericEvent{}
	if check(t, c.Start(ctx)); !handled.Load() {
		t.Error("the controller has returned before its source's handler")
	}
}

func TestQueueThatForwardsLaterLosesNoKeyAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	w := o.observed()
	p := o.wrapped(func(p *parts) {
		p.source = withQueue(p.kind(), func(q requests) requests {
			return laterQueue{q}
		})
		p.reconciler = reconcile.AsReconciler(o.Client, widgetFunc(func(_ context.Context, w *testapi.Widget) (reconcile.Result, error) {
			o.lastColor.Store(w.Spec.Color)
			return reconcile.Result{}, nil
		}))
	})
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).WatchesRawSource(p.source).Complete(p.reconciler))
	background(t, o.Start)
	for _, color := range []string{"red", "green", "blue"} {
		o.recolor(color)
	}
	w.awaitCause(t, "request via controller_test.startingSource")
	if lines := o.book.containing("queue of its own"); len(lines) != 1 {
		t.Errorf("the warnings are %q", lines)
	}
}

// laterQueue adds each key from another goroutine, after the handler has returned.
type laterQueue struct{ requests }

func (q laterQueue) Add(key reconcile.Request) {
	time.AfterFunc(50*time.Millisecond, func() { q.requests.Add(key) })
}
