package faulttest_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/faulttest"
	"github.com/vane/vane/pkg/reconcile"
)

// profiler gives each Secret a ConfigMap of the same name.
type profiler struct{ ctrl.Manager }

func (p profiler) Reconcile(ctx context.Context, secret *corev1.Secret) (ctrl.Result, error) {
	profile := &corev1.ConfigMap{ObjectMeta: ctrl.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, p.GetClient(), profile, func() error {
		return ctrl.SetControllerReference(secret, profile, p.GetScheme())
	})
	return ctrl.Result{}, err
}

func testProfiler(t *testing.T) {
	faulttest.Run(t, faulttest.Scenario{
		Setup: func(mgr ctrl.Manager) error {
			return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).
				Complete(reconcile.AsReconciler(mgr.GetClient(), profiler{mgr}))
		},
		Steps: []faulttest.Step{{
			Name: "create a Secret",
			Do: func(ctx context.Context, c faulttest.Cluster) error {
				return c.Create(ctx, &corev1.Secret{ObjectMeta: ctrl.ObjectMeta{Name: "login"}})
			},
			Check: func(ctx context.Context, c faulttest.Cluster) error {
				return c.Get(ctx, client.ObjectKey{Name: "login"}, &corev1.ConfigMap{})
			},
		}},
	})
}

// Run needs a *testing.T, which an example doesn't have. In your package, name the
// function TestProfiler.
func ExampleRun() {
	_ = testProfiler
}
