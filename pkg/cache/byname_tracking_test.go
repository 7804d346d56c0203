package cache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// reading is a controller whose keys are run by hand, or by what they have read.
type reading struct {
	journal
	runs chan event.GenericEvent
}

func (r *reading) run(name string) {
	r.runs <- event.GenericEvent{Object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}}
}

func (r *reading) awaitLast(t *testing.T, want string) {
	t.Helper()
	testenv.Eventually(t, want, func() bool {
		all := r.all()
		return len(all) > 0 && strings.Contains(all[len(all)-1], want)
	})
}

// track starts a manager with such a controller, which notes what read returns. A run that is
// forbidden asks not to be retried, so that only the cache can run it again.
func (f *fixture) track(opts cache.Options, read func(ctx context.Context, name string) string) *reading {
	r := &reading{runs: make(chan event.GenericEvent, 1)}
	f.manage(opts, func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).Named("reading").TrackReads().
			WatchesRawSource(source.Channel(r.runs, &handler.EnqueueRequestForObject{})).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				seen := read(ctx, req.Name)
				if r.add(seen); strings.Contains(seen, "forbidden") {
					return reconcile.Result{}, reconcile.TerminalError(errors.New(seen))
				}
				return reconcile.Result{}, nil
			}))
	})
	return r
}

func (f *fixture) readConfigMap(ctx context.Context, name string) string {
	return name + "=" + outcome(ctx, f.client, f.key(name), &corev1.ConfigMap{})
}

func TestATrackedNameLastsAndWakesItsKeyOnlyForChanges(t *testing.T) {
	t.Parallel()
	f := newNarrow(t, "a", "b")
	f.create(f.configMap("a", "1"))
	r := f.track(configMapsByName(), func(ctx context.Context, name string) string {
		if name == "b" && outcome(t.Context(), f.other, f.key("b"), &corev1.ConfigMap{}) == "stop" {
			return "b reads nothing"
		}
		return f.readConfigMap(ctx, name)
	})
	r.run("a")
	r.await(t, "a=1")
	r.run("b")
	r.await(t, "a=1", "b=absent")

	f.letNamesIdle()
	f.wantNames(2)
	f.change("a", "2")
	r.await(t, "a=1", "b=absent", "a=2")
	f.create(f.configMap("b", "stop"))
	r.await(t, "a=1", "b=absent", "a=2", "b reads nothing")
	f.must(f.other.Delete(t.Context(), f.configMap("a", "")))
	r.await(t, "a=1", "b=absent", "a=2", "b reads nothing", "a=absent")

	f.letNamesIdle()
	f.wantNames(1)
	f.wantOnlyNamesAskedFor()
}

func TestAKeyIsWokenWhenItsNameCanBeReadAtLast(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"present": "present=1", "missing": "missing=absent"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newNarrow(t, "other")
			f.create(f.configMap("present", "1"))
			r := f.track(configMapsByName(), f.readConfigMap)
			r.run("other")
			r.awaitLast(t, "other=absent")
			r.run(name)
			r.awaitLast(t, "resourceNames")
			f.letNamesIdle()
			f.grantNames(name)
			r.awaitLast(t, want)
		})
	}
}

func TestATrackedObjectWakesItsKeyInAndOutOfTheSelection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(f.configMap("a", "out"))
	r := f.track(selectingIn(), f.readConfigMap)
	r.run("a")
	r.awaitLast(t, "a=out")
	f.change("a", "in")
	r.awaitLast(t, "a=in")
	testenv.Eventually(t, "the selection to take over", func() bool {
		f.letNamesIdle()
		return f.tap.OpenWatches() == 1
	})
	for _, value := range []string{"out", "still-out"} {
		f.change("a", value)
		r.awaitLast(t, "a="+value)
		f.letNamesIdle()
	}
	if slices.Contains(r.all(), "a=absent") {
		t.Errorf("the key has read %q", r.all())
	}
}

func TestARunReadsByNameNothingOlderThanItsEvent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.create(f.configMap("a", "out"))
	r := f.track(selectingIn(), f.readConfigMap)
	selection, _ := f.gates() // no informer has started yet
	r.run("a")
	r.awaitLast(t, "a=out")
	f.change("a", "in")
	f.awaitListed("a=in", &corev1.ConfigMapList{})
	r.awaitLast(t, "a=in")
	selection.hold()
	f.change("a", "left")
	r.awaitLast(t, "a=left")
}

func TestANameLeavesWithItsNamespaceAndWakesItsKeyWhenThatIsBack(t *testing.T) {
	t.Parallel()
	f := newSelecting(t)
	in := f.tenant("a").granted().join()
	r := f.track(f.selecting(configMapsByName()), func(ctx context.Context, name string) string {
		return name + "=" + outcome(ctx, f.client, in.key(name), &corev1.ConfigMap{})
	})
	r.run("a")
	r.awaitLast(t, "a=1")
	in.leave()
	in.awaitLeft("a")
	testenv.Eventually(t, "only the watch of Namespaces", func() bool { return f.tap.OpenWatches() == 1 })
	in.change("a", "2")
	in.join()
	r.awaitLast(t, "a=2")
}

func TestANameWakesItsKeyWhenItsKindIsInstalledAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	crd := testapi.CRD()
	crd.Spec.Group = f.namespace + "." + crd.Spec.Group
	crd.Name = crd.Spec.Names.Plural + "." + crd.Spec.Group
	widget := func() *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		u.SetKind(testapi.WidgetKind.Kind)
		u.SetAPIVersion(crd.Spec.Group + "/" + testapi.GroupVersion.Version)
		u.SetNamespace(f.namespace)
		u.SetName("a")
		u.SetLabels(map[string]string{"value": "1"})
		return u
	}
	r := f.track(byName(widget(), cache.ByObject{}), func(ctx context.Context, name string) string {
		return outcome(ctx, f.cache, f.key(name), widget())
	})
	r.run("a")
	r.awaitLast(t, "no matches")
	testenv.InstallCRD(t, crd.DeepCopy())
	r.awaitLast(t, "absent")
	f.create(widget())
	r.awaitLast(t, "1")

	installed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: crd.Name}}
	installed.APIVersion, installed.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	serve := func(served string) {
		f.must(f.other.Patch(t.Context(), installed, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/versions/0/served","value":`+served+`}]`))))
	}
	serve("false")
	testenv.Eventually(t, "the kind to go", func() bool {
		f.tap.Cut()
		return strings.Contains(outcome(t.Context(), f.cache, f.key("a"), widget()), "is its CRD installed?")
	})
	r.run("a")
	r.awaitLast(t, "is its CRD installed?")
	runs := len(r.all())
	serve("true")
	testenv.Eventually(t, "a run that reads it", func() bool { return slices.Contains(r.all()[runs:], "1") })
}

func TestASourceThatNamesCannotServeFailsTheStartAtOnce(t *testing.T) {
	t.Parallel()
	uninstalled := &unstructured.Unstructured{}
	uninstalled.SetGroupVersionKind(testapi.GroupVersion.WithKind("NeverInstalled"))
	for name, obj := range map[string]client.Object{"installed": &corev1.ConfigMap{}, "optional": uninstalled} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			mgr, err := manager.New(f.config, manager.Options{
				Scheme: scheme, Cache: byName(obj, cache.ByObject{}), Metrics: metricsserver.Options{BindAddress: "0"},
				Controller: config.Controller{SkipNameValidation: new(true)},
			})
			f.must(err)
			f.must(builder.ControllerManagedBy(mgr).For(&testapi.Widget{}).Owns(obj, builder.Optional).Complete(f.reconciler(&journal{}, obj)))
			if err := mgr.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "With TrackReads") || strings.Contains(err.Error(), "timed out") {
				t.Errorf("the manager ended with %v", err)
			}
		})
	}
}
