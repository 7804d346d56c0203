package controller_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// witness observes one controller.
type witness struct {
	controller schedule.Controller

	mu       sync.Mutex
	reports  []schedule.Report
	filtered []string
}

func (w *witness) Observe(c schedule.Controller) schedule.ControllerObserver {
	w.locked(func() { w.controller = c })
	return w
}
func (*witness) SourceStarting(*schedule.Source)      {}
func (*witness) Looping(schedule.Name, schedule.Loop) {}
func (*witness) Began(schedule.Name, time.Time)       {}
func (*witness) Slowed(schedule.Name, time.Duration)  {}
func (*witness) Dropped(schedule.Name)                {}
func (*witness) ClusterRemoved(string)                {}
func (*witness) Stopped()                             {}

func (w *witness) Woke(schedule.Name, schedule.Cause) {}
func (w *witness) Finished(r schedule.Report)         { w.locked(func() { w.reports = append(w.reports, r) }) }

func (w *witness) Filtered(watch *schedule.Source, e change.Event, _ int) {
	w.locked(func() { w.filtered = append(w.filtered, watch.Name+" "+e.Latest().Key().Name) })
}

func (w *witness) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// isCause reports whether want describes c, by any one of its sources.
func isCause(c schedule.Cause, want string) bool {
	return slices.ContainsFunc(strings.Split(c.Via, " and "), func(source string) bool {
		c.Via = source
		return c.String() == want
	})
}

// await returns the first reconcile that had all these causes.
func (w *witness) await(t *testing.T, causes ...string) (found schedule.Report) {
	t.Helper()
	testenv.Eventually(t, strings.Join(causes, " and "), func() (ok bool) {
		w.locked(func() {
			for _, found = range w.reports {
				if ok = !slices.ContainsFunc(causes, func(want string) bool {
					return !slices.ContainsFunc(found.Causes, func(c schedule.Cause) bool { return isCause(c, want) })
				}); ok {
					return
				}
			}
		})
		return ok
	})
	return found
}

// observed replaces the operator's manager with one that tells a witness.
func (o *operator) observed(tunings ...func(*manager.Options)) *witness {
	w := &witness{}
	o.manage(o.GetConfig(), append(tunings, func(options *manager.Options) {
		options.Client.FieldOwner = "operator"
		options.BaseContext = func() context.Context { return schedule.WithObserver(context.Background(), w) }
	})...)
	return w
}

func TestCausesNameTheObjectTheWatchAndTheFieldManager(t *testing.T) {
	o := newOperator(t)
	w := o.observed()
	pokes := make(chan event.GenericEvent)
	b := o.widgets(controller.Options{}).TrackReads().Owns(&corev1.ConfigMap{}).
		Watches(&corev1.Service{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(client.Object) bool { return false }))).
		WatchesRawSource(source.Channel(pokes, &handler.EnqueueRequestForObject{}))
	o.run(b, func(ctx context.Context, widget *testapi.Widget) (reconcile.Result, error) {
		log.FromContext(ctx).Info("Looking")
		child := &corev1.ConfigMap{ObjectMeta: o.meta("child")}
		_, err := controllerutil.CreateOrUpdate(ctx, o.Client, child, func() error {
			child.Labels = map[string]string{"mine": "yes"}
			return controllerutil.SetControllerReference(widget, child, o.GetScheme())
		})
		return reconcile.Result{}, errors.Join(err, client.IgnoreNotFound(o.Get(ctx, client.ObjectKey{Namespace: o.name, Name: "key"}, &corev1.Secret{})))
	})
	in := " " + o.name + "/"

	if first := w.await(t, "initial list of Widget via For"); len(first.Writes) != 1 || first.Writes[0].Key.Name != "child" || first.ID == "" {
		t.Errorf("the first run reports %+v", first)
	}
	w.await(t, "echo of ConfigMap"+in+"child by operator via Owns")
	o.recolor("red")
	w.await(t, "update of Widget"+in+"w by outsider via For")
	child := &corev1.ConfigMap{ObjectMeta: o.meta("child")}
	check(t, o.outsider.Patch(t.Context(), child, client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"b"}}`)), client.FieldOwner("editor")))
	w.await(t, "update of ConfigMap"+in+"child by editor via Owns")
	check(t, o.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: o.meta("key"), StringData: map[string]string{"a": "b"}}))
	w.await(t, "create of Secret"+in+"key by outsider via TrackReads")
	check(t, o.outsider.Delete(t.Context(), child))
	w.await(t, "delete of ConfigMap"+in+"child via Owns")
	pokes <- event.GenericEvent{Object: &testapi.Widget{ObjectMeta: o.meta("w")}}
	w.await(t, "request via source.Channel")

	check(t, o.outsider.Create(t.Context(), &corev1.Service{ObjectMeta: o.meta("ignored"), Spec: corev1.ServiceSpec{ClusterIP: "None"}}))
	testenv.Eventually(t, "the filtered event", func() (ok bool) {
		w.locked(func() { ok = slices.Equal(w.filtered, []string{"Watches ignored"}) })
		return ok
	})
	testenv.Eventually(t, "an idle controller", func() bool { return w.controller.State() == schedule.State{Started: true} })

	if n, _ := metrictest.Sum(t, "vane_controller_reconcile_causes_total", "controller="+o.name, "cause=source"); n != 1 {
		t.Errorf("the metric counts %v keys from sources", n)
	}
	if lines := o.book.containing("update of Widget" + in + "w by outsider via For"); len(lines) != 1 {
		t.Errorf("the cause is in %d log lines", len(lines))
	}
}

func TestRequeueAfterAnExpiryThatHasPassedIsReportedAsARetry(t *testing.T) {
	o := newOperator(t)
	w := o.observed()
	o.run(o.widgets(controller.Options{}), func(_ context.Context, widget *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{RequeueAfter: time.Until(widget.CreationTimestamp.Time)}, nil
	})
	if r := w.await(t, "retry"); !r.Retried || r.RequeueAfter != 0 || r.Err != nil {
		t.Errorf("the run was reported as %+v", r)
	}
}

func TestAnEditThatCutsABackOffShortIsTheOnlyCause(t *testing.T) {
	o := newOperator(t)
	w := o.observed()
	hourly := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
	o.run(o.widgets(controller.Options{RateLimiter: hourly}), func(context.Context, *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, errors.New("not yet")
	})
	w.await(t, "initial list of Widget via For")
	edited, edit := time.Now(), "update of Widget "+o.name+"/w by outsider via For"
	o.recolor("red")
	if r := w.await(t, edit); len(r.Causes) != 1 || r.Began.Add(-r.Wait).Before(edited) {
		t.Errorf("the run has waited %s for %v", r.Wait, r.Causes)
	}
	if lines := o.book.containing(edit); len(lines) != 1 || strings.Contains(lines[0], "retry") {
		t.Errorf("the log has %q", lines)
	}
	if n, _ := metrictest.Sum(t, "vane_controller_reconcile_causes_total", "controller="+o.name, "cause=retry"); n != 0 {
		t.Errorf("the metric counts %v retries", n)
	}
}

func TestAnEditThatComesThroughTwoSourcesIsOneCause(t *testing.T) {
	o := newOperator(t)
	w := o.observed()
	blocked, resume, delivered := make(chan struct{}), make(chan struct{}), make(chan struct{}, 4)
	wake := handler.Funcs{UpdateFunc: func(_ context.Context, e event.UpdateEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.ObjectNew)})
		delivered <- struct{}{}
	}}
	b := o.widgets(controller.Options{}).WatchesMetadata(&corev1.ConfigMap{}, wake).Watches(&corev1.ConfigMap{}, wake)
	settings := &corev1.ConfigMap{ObjectMeta: o.meta("w"), Data: map[string]string{"size": "none"}}
	check(t, o.outsider.Create(t.Context(), settings))
	o.run(b, func(ctx context.Context, _ *testapi.Widget) (reconcile.Result, error) {
		if o.runs.Load() == 1 {
			close(blocked)
			<-resume
		}
		log.FromContext(ctx).Info("Looking")
		return reconcile.Result{}, nil
	})
	<-blocked
	for _, size := range []string{"small", "large"} {
		check(t, o.outsider.Patch(t.Context(), settings, client.RawPatch(types.MergePatchType, []byte(`{"data":{"size":"`+size+`"}}`))))
		<-delivered
		<-delivered
	}
	close(resume)

	edit := "update of ConfigMap " + o.name + "/w"
	testenv.Eventually(t, "the run for the edits", func() bool { return len(o.book.containing(edit)) > 0 })
	if line := o.book.containing(edit)[0]; strings.Count(line, edit) != 2 {
		t.Errorf("two edits are logged as %s", line)
	}
	if n, _ := metrictest.Sum(t, "vane_controller_reconcile_causes_total", "controller="+o.name, "cause=update"); n != 2 {
		t.Errorf("the metric counts two edits as %v", n)
	}
	for _, c := range w.await(t, edit+" by outsider via Watches").Causes {
		if informer.MetadataOnly(c.Change) {
			t.Errorf("%s has only the metadata, and so can't tell the fields", c)
		}
	}
}

func TestRetriesTimersAndEventsDuringARunAreCauses(t *testing.T) {
	o := newOperator(t)
	w := o.observed()
	blocked, resume := make(chan struct{}), make(chan struct{})
	o.run(o.widgets(controller.Options{}), func(context.Context, *testapi.Widget) (reconcile.Result, error) {
		switch o.runs.Load() {
		case 1:
			return reconcile.Result{}, errors.New("not yet")
		case 2:
			return reconcile.Result{RequeueAfter: time.Millisecond}, nil
		case 3:
			close(blocked)
			<-resume
		}
		return reconcile.Result{RequeueAfter: time.Hour}, nil
	})
	if first := w.await(t, "initial list of Widget via For"); first.Err == nil || !first.Retried {
		t.Errorf("the failed run reports %+v", first)
	}
	<-blocked
	for _, manager := range []string{"first", "second"} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"color":"`+manager+`"}}`))
		check(t, o.outsider.Patch(t.Context(), &testapi.Widget{ObjectMeta: o.meta("w")}, patch, client.FieldOwner(manager)))
	}
	close(resume)
	w.await(t, "retry")
	w.await(t, "timer")
	for _, manager := range []string{"first", "second"} {
		r := w.await(t, "update of Widget "+o.name+"/w by "+manager+" via For")
		if slices.ContainsFunc(r.Causes, func(c schedule.Cause) bool { return c.Trigger == schedule.Timer }) {
			t.Errorf("a timer that is due in an hour is among %v", r.Causes)
		}
	}

	testenv.Eventually(t, "nothing but the timer", func() bool {
		state := w.controller.State()
		return state == schedule.State{Started: true, Timers: 1, NextTimer: state.NextTimer}
	})
	w.locked(func() { w.reports = nil })
	w.controller.Hurry()
	w.await(t, "timer")
}

func TestAReconcileIsASpanWithItsRequestsAsChildren(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())

	o := newOperator(t)
	o.run(o.widgets(controller.Options{}), func(ctx context.Context, widget *testapi.Widget) (reconcile.Result, error) {
		listed := o.GetAPIReader().List(ctx, &corev1.PodList{}, client.InNamespace(o.name))
		return reconcile.Result{}, reconcile.TerminalError(errors.Join(listed, o.Delete(ctx, &corev1.Secret{ObjectMeta: o.meta("absent")})))
	})
	var root sdktrace.ReadOnlySpan
	testenv.Eventually(t, "the reconcile's span", func() bool {
		for _, s := range spans.Ended() {
			if s.Name() == "reconcile "+o.name {
				root = s
			}
		}
		return root != nil
	})
	attributes := map[string]string{}
	for _, a := range root.Attributes() {
		attributes[string(a.Key)] = a.Value.String()
	}
	if attributes["vane.name"] != "w" || !strings.Contains(attributes["vane.causes"], "initial list of Widget") || root.Status().Code != codes.Error {
		t.Errorf("the span has %v and status %v", attributes, root.Status())
	}
	var children []string
	for _, s := range spans.Ended() {
		if s.Parent().SpanID() == root.SpanContext().SpanID() {
			children = append(children, s.Name()+" "+s.Status().Code.String())
		}
	}
	if want := []string{"list Pod Unset", "delete Secret Error"}; !slices.Equal(children, want) {
		t.Errorf("its children are %q, want %q", children, want)
	}
}
