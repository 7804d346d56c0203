package controller_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// realSteps is how many steps are left to a key after a head start.
const realSteps = 100

// headStart makes up all but the last steps that a key gets at full speed, which spares the server
// a thousand writes. Each is a create, its echo, and another's event. Two tests do without it.
type headStart struct {
	queue *link.Queue[reconcile.Request]
	steps int
}

// nearLimit gives the widget of b's controller a head start.
func (o *operator) nearLimit(b *builder.Builder) *builder.Builder {
	o.headStart = &headStart{steps: schedule.FreeSteps - realSteps}
	return b.WatchesRawSource(source.Func(func(_ context.Context, q requests) error {
		o.headStart.queue = q.(*link.Queue[reconcile.Request])
		return nil
	}))
}

// step reports false once the head start is over, or if there is none.
func (h *headStart) step(ctx context.Context, w *testapi.Widget) bool {
	if h == nil || h.steps == 0 {
		return false
	}
	h.steps--
	made := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{UID: types.UID(strconv.Itoa(h.steps)), ResourceVersion: "1"}}
	hooks.RunFrom(ctx).Wrote(hooks.Write{Verb: hooks.Create, Outcome: change.Created, UID: made.UID, Version: made.ResourceVersion})
	key := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w)}
	h.queue.Wake(key, schedule.Cause{Change: change.Event{New: decoded{made}}})
	h.queue.Add(key)
	return true
}

// annotate sets an annotation, or removes it if value is empty.
func annotate(ctx context.Context, c client.Client, obj client.Object, key, value string) error {
	text := "null"
	if value != "" {
		text = strconv.Quote(value)
	}
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, text)))
}

// runUntil limits the runs, and not their time: a busy machine may take long for a thousand.
func (o *operator) runUntil(what string, cond func() bool) {
	o.t.Helper()
	for runs := o.runs.Load(); !cond(); runs = o.runs.Load() {
		if runs > 5000 {
			o.t.Fatalf("%d runs went by without %s", runs, what)
		}
		testenv.Eventually(o.t, what, func() bool { return cond() || o.runs.Load() > runs+100 })
	}
}

func (o *operator) expectNoDamping() {
	o.t.Helper()
	if warnings := o.book.containing("hot loop"); len(warnings) > 0 || o.delayed("hot_loop") > 0 {
		o.t.Fatalf("after %d runs, %v events were delayed, with warnings %v", o.runs.Load(), o.delayed("hot_loop"), warnings)
	}
}

// expectDamping waits until the loop is reported, and then for one more run, which shows that
// no event is lost. It returns the warning.
func (o *operator) expectDamping(mentions ...string) string {
	t := o.t
	t.Helper()
	o.runUntil("a warning", func() bool { return len(o.book.containing("hot loop")) > 0 })
	runs, delayed := o.runs.Load(), o.delayed("hot_loop")
	testenv.Eventually(t, "another run, and its event to be delayed", func() bool { return o.runs.Load() > runs && o.delayed("hot_loop") > delayed })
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
	return warnings[0]
}

func expectNobodyBlamed(t *testing.T, warning string) {
	t.Helper()
	if strings.Contains(warning, "otherFieldManager") || strings.Contains(warning, "another writer") {
		t.Errorf("the warning blames another writer: %s", warning)
	}
}

func TestWorkOfAThousandStepsIsNotSlowed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	var done atomic.Bool
	o.run(o.widgets(controller.Options{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if w.Status.Replicas == 1000 {
			done.Store(true)
			return reconcile.Result{}, nil
		}
		w.Status.Replicas++
		return reconcile.Result{}, o.Status().Update(ctx, w)
	})
	o.runUntil("the last step", func() bool { o.expectNoDamping(); return done.Load() })
}

func TestShortWorkOfAKeyThatHasPolledForLongIsNotSlowed(t *testing.T) {
	t.Parallel()
	const polls, children = realSteps + 50, 10
	o := newOperator(t)
	var made atomic.Int64
	b := builder.ControllerManagedBy(o.Manager).Named(o.name).
		For(&testapi.Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Owns(&corev1.ConfigMap{})
	o.run(o.nearLimit(b), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if o.runs.Load() < polls {
			return reconcile.Result{RequeueAfter: time.Millisecond}, statusWrites["patch"](ctx, o, w)
		} else if made.Load() == children {
			return reconcile.Result{}, nil
		}
		child := &corev1.ConfigMap{ObjectMeta: o.meta(fmt.Sprint("c", made.Add(1)))}
		return reconcile.Result{}, errors.Join(controllerutil.SetControllerReference(w, child, o.GetScheme()), o.Create(ctx, child))
	})
	o.runUntil("the last child", func() bool { o.expectNoDamping(); return made.Load() == children })
}

func TestClearingAUsersAnnotationAgainAndAgainIsNotSlowed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	var cleared atomic.Int64
	o.run(o.widgets(controller.Options{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if w.Annotations["sync"] == "" {
			return reconcile.Result{}, nil
		}
		defer cleared.Add(1)
		return reconcile.Result{}, annotate(ctx, o.Client, w, "sync", "")
	})
	for i := range int64(150) {
		check(t, annotate(t.Context(), o.outsider, &testapi.Widget{ObjectMeta: o.meta("w")}, "sync", "now"))
		testenv.Eventually(t, "the annotation to be cleared", func() bool { o.expectNoDamping(); return cleared.Load() > i })
	}
}

func TestAnsweringABusyWriterForLongIsNoLoop(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	var answers atomic.Int64
	o.run(o.nearLimit(o.widgets(controller.Options{})), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if w.Annotations["seen"] == w.Annotations["sent"] {
			return reconcile.Result{}, nil
		}
		defer answers.Add(1)
		return reconcile.Result{}, annotate(ctx, o.Client, w, "seen", w.Annotations["sent"])
	})
	for i := 0; answers.Load() < 2*realSteps; i++ {
		check(t, annotate(t.Context(), o.outsider, &testapi.Widget{ObjectMeta: o.meta("w")}, "sent", strconv.Itoa(i)))
		o.expectNoDamping()
	}
	if n := o.delayed("loop_check"); n > 50 {
		t.Errorf("%v events waited for the check", n)
	}
}

func TestStatusThatNeverSettlesIsSlowedAndReported(t *testing.T) {
	t.Parallel()
	for name, write := range statusWrites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			b := o.widgets(controller.Options{})
			if name != "update" {
				b = o.nearLimit(b)
			}
			o.run(b, func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
				return reconcile.Result{}, write(ctx, o, w)
			})
			o.expectDamping(`"fields"=["status.message"]`, `"rewrittenObject"="`+o.name+`/w"`)
			o.recolor("red")
		})
	}
}

func TestControllerCanOptOutOfDamping(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(o.nearLimit(o.widgets(controller.Options{DisableLoopDamping: true})), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, statusWrites["update"](ctx, o, w)
	})
	o.runUntil("more runs than a loop gets", func() bool { o.expectNoDamping(); return o.runs.Load() >= realSteps+50 })
}

func TestCreatingAndDeletingAChildForEverIsSlowed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.run(o.nearLimit(o.widgets(controller.Options{})).Owns(&corev1.ConfigMap{}), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		child := &corev1.ConfigMap{ObjectMeta: o.meta("child")}
		if err := o.Get(ctx, client.ObjectKeyFromObject(child), child); !apierrors.IsNotFound(err) {
			return reconcile.Result{}, errors.Join(err, o.Delete(ctx, child))
		}
		return reconcile.Result{}, errors.Join(controllerutil.SetControllerReference(w, child, o.GetScheme()), o.Create(ctx, child))
	})
	o.expectDamping(`"rewrittenKind"="ConfigMap"`, `"rewrittenObject"="`+o.name+`/child"`)
}

// rival starts a manager of its own, whose controller of widgets writes as "painter".
func (o *operator) rival(options controller.Options, f func(context.Context, client.Client, *testapi.Widget) error) *operator {
	r := newOperatorOn(o.t, testenv.Config(o.t), testenv.Config(o.t), o.name)
	r.name += "-rival"
	painter := client.WithFieldOwner(r.Client, "painter")
	check(o.t, r.nearLimit(r.widgets(options)).Complete(r.reconciler(func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, f(ctx, painter, w)
	})))
	background(o.t, r.Start)
	return r
}

func TestControllersThatEachStampTheirOwnAnnotationAreBothSlowed(t *testing.T) {
	t.Parallel()
	stamp := func(ctx context.Context, c client.Client, w *testapi.Widget, key string) error {
		return annotate(ctx, c, w, key, "hunter"+w.ResourceVersion)
	}
	o := newOperator(t)
	rival := o.rival(controller.Options{}, func(ctx context.Context, c client.Client, w *testapi.Widget) error { return stamp(ctx, c, w, "b") })
	o.run(o.nearLimit(o.widgets(controller.Options{})), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, stamp(ctx, o.Client, w, "a")
	})
	expectNobodyBlamed(t, o.expectDamping(`"fields"=["metadata.annotations.a"]`))
	expectNobodyBlamed(t, rival.expectDamping(`"fields"=["metadata.annotations.b"]`))

	// Each may still run freely until it has seen that the other only answers.
	testenv.Eventually(t, "delays to go by with few runs", func() bool {
		runs, delayed := o.runs.Load()+rival.runs.Load(), o.delayed("hot_loop")
		time.Sleep(6 * time.Second)
		return o.runs.Load()+rival.runs.Load()-runs <= 10 && o.delayed("hot_loop") > delayed
	})
}

func TestControllersThatStampEachOthersObjectAreSlowed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	check(t, o.outsider.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.meta("other")}))
	rival := builder.ControllerManagedBy(o.Manager).Named(o.name + "-rival").For(&corev1.ConfigMap{}).WithOptions(controller.Options{DisableLoopDamping: true})
	check(t, rival.Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, annotate(ctx, o.Client, &testapi.Widget{ObjectMeta: o.meta("w")}, "stamp", o.secret())
	})))
	o.run(o.nearLimit(o.widgets(controller.Options{})), func(ctx context.Context, _ *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, annotate(ctx, o.Client, &corev1.ConfigMap{ObjectMeta: o.meta("other")}, "stamp", o.secret())
	})
	expectNobodyBlamed(t, o.expectDamping(`"rewrittenObject"="`+o.name+`/other"`))
}

func TestControllersThatUndoEachOtherAreReportedWithTheRival(t *testing.T) {
	t.Parallel()
	insist := func(ctx context.Context, c client.Client, w *testapi.Widget, color string) error {
		if w.Spec.Color == color {
			return nil
		}
		w.Spec.Color = color
		return c.Update(ctx, w)
	}
	o := newOperator(t)
	o.rival(controller.Options{DisableLoopDamping: true}, func(ctx context.Context, c client.Client, w *testapi.Widget) error {
		return insist(ctx, c, w, "hunter-blue")
	})
	o.run(o.nearLimit(o.widgets(controller.Options{})), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, insist(ctx, o.Client, w, "hunter-red")
	})
	o.expectDamping(`"fields"=["spec.color"]`, `"otherFieldManager"="painter"`)
}

func TestStampedTemplateIsSlowedThoughKubernetesAnswersAndThatIsNotBlamed(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	env := &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false), ControlPlaneStartTimeout: 4 * time.Minute}
	env.CRDs = append(env.CRDs, testapi.CRD())
	config, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })

	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	for kind, child := range map[string]client.Object{
		"Deployment":  &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}},
		"StatefulSet": &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim}}},
	} {
		t.Run(kind, func(t *testing.T) {
			own := rest.CopyConfig(config)
			watches := faultproxy.New(own)
			o := newOperatorOn(t, own, config, "stamped-"+utilrand.String(5))
			check(t, o.outsider.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.name}}))
			child.SetNamespace(o.name)
			child.SetName("web")
			check(t, o.outsider.Create(t.Context(), child))
			testenv.Eventually(t, "its controller to run", func() bool {
				check(t, o.outsider.Get(t.Context(), client.ObjectKeyFromObject(child), child))
				return len(child.GetManagedFields()) > 1
			})

			o.run(o.nearLimit(o.widgets(controller.Options{})).Owns(child), func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
				stamped := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apps/v1", "kind": kind}}
				stamped.SetNamespace(o.name)
				stamped.SetName("web")
				stamp := func() error {
					return errors.Join(
						unstructured.SetNestedField(stamped.Object, o.secret(), "spec", "template", "metadata", "annotations", "stamp"),
						controllerutil.SetControllerReference(w, stamped, o.GetScheme()),
						o.Apply(ctx, client.ApplyConfigurationFromUnstructured(stamped), client.FieldOwner("operator")),
					)
				}
				if o.runs.Load() > 30 {
					return reconcile.Result{}, stamp()
				}
				// At first each response beats its event, and Kubernetes answers each stamp.
				release := watches.Hold()
				defer release()
				if err := stamp(); err != nil {
					return reconcile.Result{}, err
				}
				return reconcile.Result{}, wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
					err := o.outsider.Get(ctx, client.ObjectKeyFromObject(stamped), stamped)
					observed, _, _ := unstructured.NestedInt64(stamped.Object, "status", "observedGeneration")
					return observed == stamped.GetGeneration(), err
				})
			})
			expectNobodyBlamed(t, o.expectDamping(`"fields"=["spec.template.metadata.annotations.stamp"]`, `"rewrittenKind"="`+kind))
		})
	}
}
