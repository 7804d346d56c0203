// Installcheck is the operator that .ci/install copies into a new module to try the
// bridge. It marks each ConfigMap as seen, and gets the test of Vane's own installcheck.
package main

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vane/vane/bridge"
)

type marker struct{ ctrl.Manager }

func (m marker) Reconcile(ctx context.Context, cm *corev1.ConfigMap) (ctrl.Result, error) {
	cm.Labels = map[string]string{"seen": "true"}
	return ctrl.Result{}, m.GetClient().Update(ctx, cm)
}

func run(ctx context.Context, config *rest.Config) error {
	ctrl.SetLogger(klog.Background())
	mgr, err := ctrl.NewManager(config, ctrl.Options{NewCache: bridge.NewCache, Metrics: server.Options{BindAddress: "0"}})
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
