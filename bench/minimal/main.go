// The smallest operator, whose binary and idle memory the benchmark weighs. It is
// written for Vane, and becomes the peer by a change of its import prefix alone.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

func main() {
	ctrl.SetLogger(logr.Discard())
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	announce := reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
		_, err := fmt.Println(req.Name)
		return ctrl.Result{}, err
	})
	if err := ctrl.NewControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(announce); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
