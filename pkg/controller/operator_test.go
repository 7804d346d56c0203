package controller_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

func TestMain(m *testing.M) {
	testenv.SideBySide(8) // a slowed loop waits for 5 s between its runs
	testenv.Main(m)
}

// operator is a manager over one namespace of a real cluster.
type operator struct {
	manager.Manager
	client.Client // the manager's

	t         *testing.T
	name      string // of the namespace, and of the controller
	outsider  client.Client
	book      logbook
	runs      atomic.Int64
	lastColor atomic.Value // in the widget of the latest run
	headStart *headStart   // may be nil
}

var installWidgets sync.Once

func newOperator(t *testing.T) *operator {
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	return newOperatorOn(t, testenv.Config(t), testenv.Config(t), testenv.Namespace(t))
}

func newOperatorOn(t *testing.T, own, admin *rest.Config, namespace string) *operator {
	o := &operator{t: t, name: namespace}
	o.manage(own)
	var err error
	o.outsider, err = client.New(admin, client.Options{Scheme: o.GetScheme(), FieldOwner: "outsider"})
	check(t, err)
	return o
}

// manage gives the operator a new manager.
func (o *operator) manage(config *rest.Config, tunings ...func(*manager.Options)) {
	options := manager.Options{
		Scheme:  testapi.Scheme(),
		Logger:  o.book.logger(),
		Metrics: server.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{o.name: {}}},
	}
	for _, tune := range tunings {
		tune(&options)
	}
	var err error
	o.Manager, err = manager.New(config, options)
	check(o.t, err)
	o.Client = o.GetClient()
}

func (o *operator) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.name, Name: name}
}

func (o *operator) widgets(options controller.Options) *builder.Builder {
	return builder.ControllerManagedBy(o.Manager).Named(o.name).WithOptions(options).For(&testapi.Widget{})
}

type widgetFunc func(context.Context, *testapi.Widget) (reconcile.Result, error)

func (f widgetFunc) Reconcile(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
	return f(ctx, w)
}

// run creates the widget "w", and reconciles it until the test ends.
func (o *operator) run(b *builder.Builder, f widgetFunc) {
	// The server tracks no field managers for an object that was created empty.
	check(o.t, o.outsider.Create(o.t.Context(), &testapi.Widget{ObjectMeta: o.meta("w"), Spec: testapi.WidgetSpec{Replicas: 1}}))
	check(o.t, b.Complete(o.reconciler(f)))
	background(o.t, o.Start)
}

func (o *operator) reconciler(f widgetFunc) reconcile.Reconciler {
	return reconcile.AsReconciler(o.Client, widgetFunc(func(ctx context.Context, w *testapi.Widget) (reconcile.Result, error) {
		if o.headStart.step(ctx, w) {
			return reconcile.Result{}, nil
		}
		o.runs.Add(1)
		o.lastColor.Store(w.Spec.Color)
		return f(ctx, w)
	}))
}

// recolor edits the widget from outside, and waits for a run that sees it.
func (o *operator) recolor(color string) {
	o.t.Helper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"color":%q}}`, color))
	check(o.t, o.outsider.Patch(o.t.Context(), &testapi.Widget{ObjectMeta: o.meta("w")}, patch))
	testenv.Eventually(o.t, "a run for the edit", func() bool { return o.lastColor.Load() == color })
}

// delayed returns how many events the controller has held back for a reason.
func (o *operator) delayed(reason string) float64 {
	return controller.DelayedEvents(o.name, reason)
}
