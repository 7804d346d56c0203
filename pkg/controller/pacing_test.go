package controller_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/metrictest"
	"github.com/vane/vane/internal/testapi"
	"github.com/vane/vane/internal/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/envtest"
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

// expectDamping waits until the loop is reported, and then for five more writes.
// Those show that no event is lost, and can't come quickly.
func (o *operator) expectDamping(writes *journal[time.Time], mentions ...string) {
	t := o.t
	t.Helper()
	testenv.Eventually(t, "a warning", func() bool { return len(o.book.containing("hot loop")) > 0 })
	n := len(writes.all())
	testenv.Eventually(t, "more runs", func() bool { return len(writes.all()) >= n+5 })
	if at := writes.all(); at[n+4].Sub(at[n-1]) < 500*time.Millisecond || o.delayed("hot_loop") == 0 {
		t.Errorf("five writes after the warning took %s, and %v events were delayed", at[n+4].Sub(at[n-1]), o.delayed("hot_loop"))
	}
	warnings := o.book.containing("hot loop")
	if len(warnings) != 1 || strings.Contains(warnings[0], "hunter") {
		t.Errorf("want one warning without values, got %v", warnings)
	}
	for _, text := range append(mentions, `"controller"="`+o.name) {
		if !strings.Contains(warnings[0], text) {
			t.Errorf("%s is not in the warning %s", text, warnings[0])
		}
	}
	metrictest.Expect(t, 1, "vane_controller_hot_loops_total", "controller="+o.name)
}

func TestStatusThatNeverSettlesIsSlowedAndReported(t *testing.T) {
	for name, write := range statusWrites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			var writes journal[time.Time]
			o.run(o.widgets(controller.Options{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
				writes.add(time.Now())
				return reconcile.Result{}, write(ctx, o, w)
			})
			o.expectDamping(&writes, `"fields"=["status.message"]`, `"rewrittenObject"="`+o.name+`/w"`)
			o.recolor("red")
		})
	}
}

func TestControllerCanOptOutOfDamping(t *testing.T) {
	o := newOperator(t)
	o.run(o.widgets(controller.Options{DisableLoopDamping: true}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, statusWrites["update"](ctx, o, w)
	})
	testenv.Eventually(t, "fifty runs", func() bool { return o.runs.Load() >= 50 })
	if warnings := o.book.containing("hot loop"); len(warnings) > 0 || o.delayed("hot_loop") > 0 {
		t.Errorf("%v events were delayed, with warnings %v", o.delayed("hot_loop"), warnings)
	}
}

func TestCreatingAChildEachRunIsProgress(t *testing.T) {
	o := newOperator(t)
	o.run(o.widgets(controller.Options{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, errors.Join(o.Create(ctx, &corev1.ConfigMap{ObjectMeta: o.meta(o.secret())}), statusWrites["update"](ctx, o, w))
	})
	testenv.Eventually(t, "forty runs", func() bool { return o.runs.Load() >= 40 })
	if n := o.delayed("hot_loop"); n > 0 {
		t.Errorf("%v events were delayed", n)
	}
}

func TestControllersThatUndoEachOtherAreReportedWithTheRival(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	insist := func(c client.Client, color string, writes *journal[time.Time]) widgetFunc {
		return func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
			if w.Spec.Color == color {
				return reconcile.Result{}, nil
			}
			writes.add(time.Now())
			w.Spec.Color = color
			return reconcile.Result{}, c.Update(ctx, w)
		}
	}
	rival := builder.ControllerManagedBy(o.Manager).Named(o.name + "-rival").For(&testapi.Widget{}).WithOptions(controller.Options{DisableLoopDamping: true})
	check(t, rival.Complete(reconcile.AsReconciler(o.Client, insist(client.WithFieldOwner(o.Client, "painter"), "hunter-blue", &journal[time.Time]{}))))
	var writes journal[time.Time]
	o.run(o.widgets(controller.Options{}), insist(o.Client, "hunter-red", &writes))
	o.expectDamping(&writes, `"fields"=["spec.color"]`, `"otherFieldManager"="painter"`)
}

func TestDeploymentRewrittenOnEveryPassIsSlowedThoughItsControllerAnswers(t *testing.T) {
	t.Parallel()
	env := &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false), ControlPlaneStartTimeout: 4 * time.Minute}
	env.CRDs = append(env.CRDs, testapi.CRD())
	config, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })

	o := newOperatorOn(t, config, config, "rewritten")
	check(t, o.outsider.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.name}}))
	labels := map[string]string{"app": "web"}
	d := &appsv1.Deployment{ObjectMeta: o.meta("web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		},
	}}
	check(t, o.outsider.Create(t.Context(), d))
	answered := func() bool {
		check(t, o.outsider.Get(t.Context(), client.ObjectKeyFromObject(d), d))
		return d.Status.ObservedGeneration == d.Generation
	}
	testenv.Eventually(t, "the Deployment controller to run", answered)

	var writes journal[time.Time]
	o.run(o.widgets(controller.Options{}).Owns(&appsv1.Deployment{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		child := &appsv1.Deployment{ObjectMeta: o.meta("web")}
		_, err := controllerutil.CreateOrUpdate(ctx, o.Client, child, func() error {
			child.Spec.Template.Annotations = map[string]string{"stamp": o.secret()}
			return controllerutil.SetControllerReference(w, child, o.GetScheme())
		})
		if err == nil {
			writes.add(time.Now())
		}
		return reconcile.Result{}, err
	})
	o.expectDamping(&writes, `"fields"=["spec.template.metadata.annotations.stamp"]`, `"rewrittenKind"="Deployment"`)
	testenv.Eventually(t, "the Deployment controller to keep up", answered)
}
