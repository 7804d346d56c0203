package controller_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/reconcile"
)

// secret is a value that no warning may show.
func (o *operator) secret() string { return fmt.Sprint("hunter", o.runs.Load()) }

// statusWrites are the ways to put a new message in a widget's status.
var statusWrites = map[string]func(context.Context, *operator, *testapi.Widget) error{
	"update": func(ctx context.Context, o *operator, w *testapi.Widget) error {
		w.Status.Message = o.secret()
		return o.Status().Update(ctx, w)
	},
	"patch": func(ctx context.Context, o *operator, w *testapi.Widget) error {
		patch := client.MergeFrom(w.DeepCopy())
		w.Status.Message = o.secret()
		return o.Status().Patch(ctx, w, patch)
	},
	"apply": func(ctx context.Context, o *operator, w *testapi.Widget) error {
		u := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"message": o.secret()}}}
		u.SetGroupVersionKind(testapi.WidgetKind)
		u.SetNamespace(w.Namespace)
		u.SetName(w.Name)
		return o.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("operator"))
	},
}

func TestOwnWriteDoesNotSkipBackoffButAnEditDoes(t *testing.T) {
	for name, write := range statusWrites {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			anHour := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
			o.run(o.widgets(controller.Options{RateLimiter: anHour}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
				return reconcile.Result{}, errors.Join(write(ctx, o, w), errors.New("still broken"))
			})
			testenv.Eventually(t, "the first echo", func() bool { return o.delayed("backoff") == 1 })
			o.recolor("red")
			testenv.Eventually(t, "the second echo", func() bool { return o.delayed("backoff") == 2 })
			metrictest.Expect(t, 2, "vane_controller_delayed_events_total", "controller="+o.name, "reason=backoff")
			if runs := o.runs.Load(); runs != 2 {
				t.Errorf("%d runs, want one for the create and one for the edit", runs)
			}
		})
	}
}

func TestEchoOfAFinalizerWakesTheKeyWhateverItReturned(t *testing.T) {
	for name, c := range map[string]struct {
		result reconcile.Result
		err    error
	}{
		"success":        {},
		"RequeueAfter":   {result: reconcile.Result{RequeueAfter: time.Hour}},
		"Requeue":        {result: reconcile.Result{Requeue: true}},
		"terminal error": {err: reconcile.TerminalError(errors.New("stop"))},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			anHour := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
			o.run(o.widgets(controller.Options{RateLimiter: anHour}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
				if controllerutil.AddFinalizer(w, "test.vane.dev/cleanup") {
					return c.result, errors.Join(o.Update(ctx, w), c.err)
				}
				return reconcile.Result{}, nil
			})
			testenv.Eventually(t, "the run after the finalizer", func() bool { return o.runs.Load() == 2 })
		})
	}
}

func TestEchoWakesAKeyThatFailedOnlyOverItsOwnWrite(t *testing.T) {
	o := newOperator(t)
	anHour := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
	o.run(o.widgets(controller.Options{RateLimiter: anHour}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if guarded := w.DeepCopy(); controllerutil.AddFinalizer(guarded, "test.vane.dev/cleanup") {
			if err := o.Update(ctx, guarded); err != nil {
				return reconcile.Result{}, err
			}
		}
		w.Status.Phase = "Ready"
		return reconcile.Result{}, o.Status().Update(ctx, w)
	})
	testenv.Eventually(t, "the run after the conflict", func() bool {
		if o.delayed("backoff") > 0 {
			t.Fatal("the echo was left to the retry")
		}
		return o.runs.Load() >= 2
	})
}

func TestKeyThatAlwaysFailsOverItsOwnWriteBacksOff(t *testing.T) {
	o := newOperator(t)
	anHour := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
	o.run(o.widgets(controller.Options{RateLimiter: anHour}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, errors.Join(statusWrites["update"](ctx, o, w.DeepCopy()), o.Update(ctx, w))
	})
	testenv.Eventually(t, "an echo to be left to the retry", func() bool { return o.delayed("backoff") > 0 })
	if runs := o.runs.Load(); runs != 2 {
		t.Errorf("it ran %d times", runs)
	}
}

func TestEventEndsATimerOnlyInThePriorityQueue(t *testing.T) {
	for prioritized, want := range map[bool]string{true: "[0s 1m0s 2m0s]", false: "[0s 1m0s 2m0s 1h0m0s]"} {
		t.Run(fmt.Sprint("prioritized: ", prioritized), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var runs journal[time.Duration]
				start := time.Now()
				q := runAlone(t, controller.Options{UsePriorityQueue: &prioritized}, func(context.Context, reconcile.Request) (reconcile.Result, error) {
					if runs.add(time.Since(start)) == 1 {
						return reconcile.Result{RequeueAfter: time.Hour}, nil
					}
					return reconcile.Result{}, nil
				})
				for range 3 {
					q.Add(named("key"))
					time.Sleep(time.Minute)
				}
				time.Sleep(24 * time.Hour)
				if got := fmt.Sprint(runs.all()); got != want {
					t.Errorf("ran at %s, want %s", got, want)
				}
			})
		})
	}
}
