package faulttest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const (
	restRun      = "at_rest"
	onReplay     = "when it was given its objects again"
	afterRestart = "when it was restarted"
)

func restingScenario(t *testing.T, setup func(manager.Manager) error, steps ...Step) Scenario {
	s := scenario(t, setup, steps...)
	s.NoWritesAtRest = true
	return s
}

func rests(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
	return errors.Join(o.ensure(ctx, childOf(w, "")), o.setPhase(ctx, w, "Ready"))
}

func appliesChild(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
	return o.Apply(ctx, corev1ac.ConfigMap(w.Name, w.Namespace).WithData(map[string]string{"color": w.Spec.Color}), client.FieldOwner("operator"))
}

func renewsLease(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
	lease := &coordinationv1.Lease{ObjectMeta: childOf(w, "").ObjectMeta}
	_, err := controllerutil.CreateOrUpdate(ctx, o, lease, func() error {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		return nil
	})
	return err
}

func recordsEvents(mgr manager.Manager) error {
	recorder := mgr.GetEventRecorder("operator")
	return operator(simply(func(_ context.Context, _ widgetOperator, w *testapi.Widget) error {
		recorder.Eventf(w, nil, corev1.EventTypeNormal, "Synced", "Sync", "all is well")
		return nil
	}))(mgr)
}

func TestWritesAtRestAreNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup  func(manager.Manager) error
		report []string
	}{
		"an apply that changes nothing": {operator(simply(appliesChild), onlySpecChanges), []string{onReplay, `apply ConfigMap "w" (once)`}},
		"status updates that change nothing": {operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			return errors.Join(o.Status().Update(ctx, w), o.Status().Update(ctx, w))
		})), []string{onReplay, `update the status of Widget "w" (2 times)`}},
		"writes that are refused": {operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			return errors.Join(client.IgnoreAlreadyExists(o.Create(ctx, childOf(w, ""))), client.IgnoreNotFound(o.Delete(ctx, childOf(w, "-old"))))
		})), []string{onReplay, `create ConfigMap "w" (once)`, `delete ConfigMap "w-old" (once)`}},
		"a heartbeat": {operator(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
			w.Status.Message = time.Now().Format(time.RFC3339Nano)
			return reconcile.Result{RequeueAfter: time.Hour}, o.Status().Update(ctx, w)
		}, onlySpecChanges), []string{onReplay, `update the status of Widget "w" (`}},
		"a Lease":  {operator(simply(renewsLease)), []string{onReplay, `update Lease "w" (once)`}},
		"an Event": {recordsEvents, []string{` Event "w.`}},
		"through client-go": {func(mgr manager.Manager) error {
			core, err := corev1client.NewForConfig(mgr.GetConfig())
			return errors.Join(err, operator(simply(func(ctx context.Context, _ widgetOperator, w *testapi.Widget) error {
				_, err := core.ConfigMaps(w.Namespace).Create(ctx, childOf(w, ""), metav1.CreateOptions{})
				return client.IgnoreAlreadyExists(err)
			}))(mgr))
		}, []string{onReplay, `create ConfigMap "w" (once)`}},
		"only after a restart": {func(mgr manager.Manager) error {
			var applied sync.Map
			return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
				if _, known := applied.LoadOrStore(w.UID, nil); known {
					return nil
				}
				return appliesChild(ctx, o, w)
			}))(mgr)
		}, []string{afterRestart, `apply ConfigMap "w" (once)`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			all := mustExplore(t, restingScenario(t, c.setup, createWidget, deleteWidget), restRun)
			all.expect(t, restRun, failed, append(c.report, "After step 1 (create the widget)")...)
			t.Log(all[restRun].report)
		})
	}
}

func TestEachStepIsCheckedForWritesAtRest(t *testing.T) {
	t.Parallel()
	mustExplore(t, restingScenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		if w.Spec.Color == "blue" {
			return appliesChild(ctx, o, w)
		}
		return nil
	})), createWidget, editWidget("paint it", `{"color":"blue"}`), deleteWidget), restRun).
		expect(t, restRun, failed, "After step 2 (paint it)", `apply ConfigMap "w" (once)`)
}

func TestAnOperatorThatRestsPasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup  func(manager.Manager) error
		ignore []string
	}{
		"with a poll": {setup: operator(func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
			return reconcile.Result{RequeueAfter: time.Hour}, rests(ctx, o, w)
		})},
		"with a dry run": {setup: operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
			return o.Create(ctx, childOf(w, ""), client.DryRunAll)
		}))},
		"with dry runs of deletes": {setup: func(mgr manager.Manager) error {
			core, err := corev1client.NewForConfig(mgr.GetConfig())
			return errors.Join(err, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
				return errors.Join(rests(ctx, o, w), o.Delete(ctx, w, client.DryRunAll),
					core.ConfigMaps(w.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}, metav1.ListOptions{}))
			}))(mgr))
		}},
		"with an ignored Lease": {operator(simply(renewsLease)), []string{"Lease"}},
		"with ignored Events":   {recordsEvents, []string{"Event"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := restingScenario(t, c.setup, createWidget, deleteWidget)
			s.Ignore = c.ignore
			mustExplore(t, s, restRun).expect(t, restRun, passed)
		})
	}
}

// inGoroutine does the work half a second after each reconcile.
func inGoroutine(t *testing.T, work func(context.Context, widgetOperator, *testapi.Widget) error) func(manager.Manager) error {
	var background sync.WaitGroup
	t.Cleanup(background.Wait)
	return operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		background.Go(func() {
			if backoff.Sleep(ctx, 500*time.Millisecond) {
				_ = work(ctx, o, w)
			}
		})
		return nil
	}), onlySpecChanges)
}

func TestLateWorkCountsOnlyIfItIsRepeatedAtRest(t *testing.T) {
	t.Parallel()
	for want, work := range map[outcome]func(context.Context, widgetOperator, *testapi.Widget) error{passed: rests, failed: appliesChild} {
		t.Run(fmt.Sprint("repeated=", want == failed), func(t *testing.T) {
			t.Parallel()
			s := restingScenario(t, inGoroutine(t, work), createWidget)
			s.Patience = 5 * time.Second
			mustExplore(t, s, restRun).expect(t, restRun, want)
		})
	}
}

func TestRestIsNotProvedByReconcilingNothing(t *testing.T) {
	t.Parallel()
	onlyNewObjects := func(b *builder.Builder) {
		b.Named("deaf").WithEventFilter(predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }})
	}
	unchecked := []string{`has not checked controller "deaf"`, onReplay}
	for name, c := range map[string]struct {
		setup  func(manager.Manager) error
		step   Step
		report []string
	}{
		"no step wakes a key": {operator(simply(rests), func(b *builder.Builder) { b.Owns(&corev1.Secret{}) }), createSecret, []string{"no step led to a reconcile"}},
		"one of two controllers": {func(mgr manager.Manager) error {
			return errors.Join(operator(simply(func(context.Context, widgetOperator, *testapi.Widget) error { return nil }))(mgr), operator(simply(appliesChild), onlyNewObjects)(mgr))
		}, createWidget, unchecked},
		"only what was there before": {func(mgr manager.Manager) error {
			before := func(e event.CreateEvent) bool {
				return (e.Object.GetNamespace() == metav1.NamespaceSystem) == e.IsInInitialList
			}
			return builder.ControllerManagedBy(mgr).Named("deaf").For(&corev1.ConfigMap{}).WithEventFilter(predicate.Funcs{CreateFunc: before}).
				Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil }))
		}, Step{Do: func(ctx context.Context, c Cluster) error { return c.Create(ctx, childOf(widget(), "")) }}, unchecked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mustExplore(t, restingScenario(t, c.setup, c.step), restRun).expect(t, restRun, failed, c.report...)
		})
	}
}

func TestWritesAtRestPassUnlessTheCheckIsAskedFor(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(simply(appliesChild)), createWidget))
	if _, made := all[restRun]; made {
		t.Error("there is a run " + restRun)
	}
	all.expectNoFailure(t)
	all.expect(t, "step1_crash_after_apply_ConfigMap", passed)
}
