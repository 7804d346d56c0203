// Install is the operator that .ci/install copies into new modules: as it is, and with
// controller-runtime's imports for the drop-in and the bridge. So it uses only what both libraries export.
// It marks each ConfigMap as seen.
package main

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/log/zap"
	"github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

type marker struct{ ctrl.Manager }

func (m marker) Reconcile(ctx context.Context, cm *corev1.ConfigMap) (ctrl.Result, error) {
	cm.Labels = map[string]string{"seen": "true"}
	return ctrl.Result{}, m.GetClient().Update(ctx, cm)
}

func run(ctx context.Context, config *rest.Config) error {
	ctrl.SetLogger(zap.New())
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(mgr.GetClient(), marker{mgr}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func main() {
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie()); err != nil {
		log.Fatal(err)
	}
}
