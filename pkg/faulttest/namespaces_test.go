package faulttest

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

func TestObjectsOutsideTheNamespaceAreComparedAndRestored(t *testing.T) {
	admin, err := client.New(testenv.Config(t), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	registry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "registry"}, Data: map[string]string{"old": "kept"}}
	if err := admin.Create(t.Context(), registry); err != nil {
		t.Fatal(err)
	}
	tenant := func() *corev1.Namespace { return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant-w"}} }
	role := func() *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "tenant-w"}}
	}

	// It takes the Namespace for proof of the rest.
	s := scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, _ *testapi.Widget) error {
		if lacks, err := o.lacks(ctx, tenant()); !lacks || err != nil {
			return err
		}
		if err := o.Create(ctx, tenant()); err != nil {
			return err
		}
		if err := o.Create(ctx, role()); err != nil {
			return err
		}
		return o.Patch(ctx, registry.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"data":{"w":"listed"}}`)))
	})), createWidget)
	s.Patience = 100 * time.Millisecond // it has no work that its queue doesn't show
	all := mustExplore(t, s, "step1_crash_after_create_Namespace", "step1_crash_after_patch_ConfigMap", "step1_500_on_create_Namespace")
	all.expect(t, "step1_crash_after_create_Namespace", failed, `ClusterRole "tenant-w" is missing`, `/registry": data.w is absent`)
	all.expect(t, "step1_crash_after_patch_ConfigMap", passed)
	all.expect(t, "step1_500_on_create_Namespace", passed)

	for _, gone := range []client.Object{tenant(), role()} {
		if err := admin.Get(t.Context(), client.ObjectKeyFromObject(gone), gone); !apierrors.IsNotFound(err) {
			t.Errorf("reading the %T after the test: %v", gone, err)
		}
	}
	if err := admin.Get(t.Context(), client.ObjectKeyFromObject(registry), registry); err != nil || len(registry.Data) != 1 {
		t.Errorf("the registry has %v after the test (%v), want only its old entry", registry.Data, err)
	}
}

func TestAControllerOfAClusterScopedKindGetsEveryFault(t *testing.T) {
	const label = "test.vane.dev/seen"
	setup := func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(&nodev1.RuntimeClass{}).Complete(
			reconcile.AsReconciler(mgr.GetClient(), labeler{mgr.GetClient(), label}))
	}
	all := mustExplore(t, scenario(t, setup, Step{Do: func(ctx context.Context, c Cluster) error {
		return c.Create(ctx, &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "fixed"}, Handler: "none"})
	}}))
	all.expectNoFailure(t)
	all.expect(t, "step1_conflict_on_update_RuntimeClass", passed)
	all.expect(t, "step1_gap_in_RuntimeClass_watch", passed)
}

type labeler struct {
	client.Client
	label string
}

func (l labeler) Reconcile(ctx context.Context, class *nodev1.RuntimeClass) (reconcile.Result, error) {
	metav1.SetMetaDataLabel(&class.ObjectMeta, l.label, "true")
	return reconcile.Result{}, l.Update(ctx, class)
}

func TestAFaultyRunThatDeletesAnotherKindIsCaught(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		err := o.ensure(ctx, childOf(w, ""))
		if err != nil {
			return errors.Join(err, o.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(w.Namespace)))
		}
		return nil
	})), Step{Do: func(ctx context.Context, c Cluster) error {
		// Neither the operator nor the scenario's client touches Secrets in a clean run.
		other, err := client.New(testenv.Config(t), client.Options{})
		if err != nil {
			return err
		}
		return errors.Join(other.Apply(ctx, coreac.Secret("data", c.Namespace), client.FieldOwner("other")), c.Create(ctx, widget()))
	}}), refusedChild)
	all.expect(t, refusedChild, failed, "delete all of kind Secret", `Secret "data" is missing`)
}

func TestRunsDoNotSeeEachOther(t *testing.T) {
	t.Parallel()
	all := mustExplore(t, scenario(t, operator(simply(func(ctx context.Context, o widgetOperator, w *testapi.Widget) error {
		var cached, live testapi.WidgetList
		if err := errors.Join(o.List(ctx, &cached), o.live.List(ctx, &live)); err != nil {
			return err
		}
		if len(cached.Items) != 1 || len(live.Items) != 1 {
			t.Errorf("the operator sees %d cached and %d live widgets, want only its own", len(cached.Items), len(live.Items))
		}
		return o.setPhase(ctx, w, "Ready")
	})), createWidget))
	all.expect(t, "step1_crash_after_update_Widget_status", passed)
}

func TestAStepsClientDefaultsToTheRunsNamespace(t *testing.T) {
	elsewhere := testenv.Namespace(t)
	step := Step{Do: func(ctx context.Context, c Cluster) error {
		w := widget()
		return errors.Join(
			c.Apply(ctx, coreac.ConfigMap("here", ""), client.FieldOwner("test")),
			c.Apply(ctx, coreac.ConfigMap("there", elsewhere), client.FieldOwner("test")),
			c.Create(ctx, w),
			c.Status().Patch(ctx, widget(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"message":"set"}}`))),
		)
	}, Check: func(ctx context.Context, c Cluster) error {
		var here, there corev1.ConfigMapList
		w := widget()
		err := errors.Join(c.List(ctx, &here), c.List(ctx, &there, client.InNamespace(elsewhere)), c.Get(ctx, client.ObjectKey{Name: "w"}, w))
		if len(here.Items) != 1 || here.Items[0].Namespace != c.Namespace || len(there.Items) != 1 || w.Status.Message != "set" {
			return errors.Join(err, errors.New("the objects are not where they belong"))
		}
		return err
	}}
	const name = "step1_gap_in_Widget_watch"
	mustExplore(t, scenario(t, operator(dropsErrors), step), name).expect(t, name, passed)
}
