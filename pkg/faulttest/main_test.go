package faulttest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

// Most tests wait out Patience, so more run at a time than there are CPUs. Those whose runs
// need the cluster to themselves aren't parallel, since each run would wait for all others.
func TestMain(m *testing.M) {
	testenv.SideBySide(8)
	testenv.Main(m)
}

var installWidgets sync.Once

// scenario returns one on the package's server.
func scenario(t *testing.T, setup func(manager.Manager) error, steps ...Step) Scenario {
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	return Scenario{Config: testenv.Config(t), Options: manager.Options{Scheme: testapi.Scheme()}, Setup: setup, Steps: steps}
}

// results are the verdicts of runs, by name.
type results map[string]verdict

// explore is Run that returns its failures. If names are given, it makes only those runs.
func explore(t *testing.T, scenario Scenario, names ...string) (results, error) {
	t.Helper()
	s, err := newSuite(scenario, t.Cleanup)
	if err != nil {
		return nil, err
	}
	faults, err := s.plan(t.Context())
	if err != nil {
		return nil, err
	}
	if len(names) > 0 {
		faults = slices.DeleteFunc(faults, func(f fault) bool { return !slices.Contains(names, f.name()) })
	}
	all := results{}
	var mu sync.Mutex
	s.each(faults, func(f fault) {
		v := s.try(t.Context(), f)
		mu.Lock()
		defer mu.Unlock()
		all[f.name()] = v
	})
	return all, nil
}

func mustExplore(t *testing.T, scenario Scenario, names ...string) results {
	t.Helper()
	all, err := explore(t, scenario, names...)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// expect checks one run's outcome, and that its report has each of the phrases.
func (r results) expect(t *testing.T, name string, want outcome, phrases ...string) {
	t.Helper()
	v, ok := r[name]
	if !ok {
		t.Fatalf("there is no run %s among %v", name, slices.Sorted(maps.Keys(r)))
	}
	if v.outcome != want {
		words := []string{"passed", "failed", "inconclusive"}
		t.Fatalf("%s %s, and should have %s\n%s", name, words[v.outcome], words[want], v.report)
	}
	mustContain(t, v.report, phrases...)
}

func (r results) expectNoFailure(t *testing.T) {
	t.Helper()
	for name, v := range r {
		if v.outcome == failed {
			t.Errorf("%s failed:\n%s", name, v.report)
		}
	}
}

func mustContain(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// expectRefusal checks that no faulty run is made, and why.
func expectRefusal(t *testing.T, scenario Scenario, phrases ...string) {
	t.Helper()
	_, err := explore(t, scenario, "none")
	if err == nil {
		t.Fatalf("the scenario was accepted; want an error with %q", phrases)
	}
	mustContain(t, err.Error(), phrases...)
}

// widgetOperator is what the tests' operators have to work with.
type widgetOperator struct {
	client.Client
	live client.Reader
}

type logic func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error)

// operator returns the Setup of a controller for Widgets.
func operator(do logic, extras ...func(*builder.Builder)) func(manager.Manager) error {
	return func(mgr manager.Manager) error {
		o := widgetOperator{mgr.GetClient(), mgr.GetAPIReader()}
		b := builder.ControllerManagedBy(mgr).For(&testapi.Widget{})
		for _, extra := range extras {
			extra(b)
		}
		return b.Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var w testapi.Widget
			if err := o.Get(ctx, req.NamespacedName, &w); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			return do(ctx, o, &w)
		}))
	}
}

// simply makes logic of a function that asks for no requeue.
func simply(do func(ctx context.Context, o widgetOperator, w *testapi.Widget) error) logic {
	return func(ctx context.Context, o widgetOperator, w *testapi.Widget) (reconcile.Result, error) {
		return reconcile.Result{}, do(ctx, o, w)
	}
}

func (o widgetOperator) setPhase(ctx context.Context, w *testapi.Widget, phase string) error {
	if w.Status.Phase == phase {
		return nil
	}
	w.Status.Phase = phase
	return o.Status().Update(ctx, w)
}

// lacks reports whether the cache has no such object.
func (o widgetOperator) lacks(ctx context.Context, obj client.Object) (bool, error) {
	err := o.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	return err != nil, client.IgnoreNotFound(err)
}

func (o widgetOperator) ensure(ctx context.Context, obj client.Object) error {
	if lacks, err := o.lacks(ctx, obj.DeepCopyObject().(client.Object)); !lacks || err != nil {
		return err
	}
	return o.Create(ctx, obj)
}

func childOf(w *testapi.Widget, suffix string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name + suffix}}
}

func widget() *testapi.Widget {
	return &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Spec: testapi.WidgetSpec{Color: "red", Replicas: 1}}
}

var (
	createWidget = Step{Name: "create the widget", Do: func(ctx context.Context, c Cluster) error { return c.Create(ctx, widget()) }}
	deleteWidget = Step{Name: "delete the widget", Do: func(ctx context.Context, c Cluster) error { return c.Delete(ctx, widget()) }}
)

func editWidget(name, spec string) Step {
	return Step{Name: name, Do: func(ctx context.Context, c Cluster) error {
		return c.Patch(ctx, widget(), client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`)))
	}}
}
