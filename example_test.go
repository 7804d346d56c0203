package vane_test

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// A controller that gives the default namespace a ConfigMap, on a local cluster.
func Example() {
	ctrl.SetLogger(logr.Discard())
	config := testenv.EmptyCluster()

	// An operator uses ctrl.GetConfigOrDie and ctrl.SetupSignalHandler.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		panic(err)
	}

	greet := func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		if req.Name != "default" {
			return ctrl.Result{}, nil
		}
		defer stop()
		greeting := &corev1.ConfigMap{ObjectMeta: ctrl.ObjectMeta{Namespace: req.Name, Name: "greeting"}}
		outcome, err := ctrl.CreateOrUpdate(ctx, mgr.GetClient(), greeting, func() error {
			greeting.Data = map[string]string{"text": "hello"}
			return nil
		})
		fmt.Println(greeting.Name, outcome)
		return ctrl.Result{}, err
	}
	if err := ctrl.NewControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(reconcile.Func(greet)); err != nil {
		panic(err)
	}
	if err := mgr.Start(ctx); err != nil {
		panic(err)
	}
	// Output: greeting created
}
