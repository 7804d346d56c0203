package manager_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// A task that only one replica may run at a time.
func Example() {
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie

	mgr, err := manager.New(config, manager.Options{
		LeaderElection:                true,
		LeaderElectionID:              "nightly-report",
		LeaderElectionNamespace:       "default",
		LeaderElectionReleaseOnCancel: true,
		Metrics:                       metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		panic(err)
	}

	// An operator takes this context from signals.SetupSignalHandler.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		var ns corev1.Namespace
		if err := mgr.GetClient().Get(ctx, client.ObjectKey{Name: "default"}, &ns); err != nil {
			return err
		}
		fmt.Println("leading; the namespace is", ns.Status.Phase)
		stop()
		return nil
	}))
	if err != nil {
		panic(err)
	}
	fmt.Println("Start returned", mgr.Start(ctx))

	// Output:
	// leading; the namespace is Active
	// Start returned <nil>
}

// Each replica of this operator caches and reconciles the ConfigMaps of its own namespaces.
// This one is alone, and so has them all.
func ExampleOptions_shardByNamespace() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	mgr, err := manager.New(testenv.EmptyCluster(), manager.Options{
		LeaderElection:                true,
		LeaderElectionID:              "settings",
		LeaderElectionNamespace:       "default",
		LeaderElectionReleaseOnCancel: true,
		ShardByNamespace:              true,
		// Every replica needs the Secrets that all namespaces share.
		Cache:   cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Secret{}: {KeepWhole: true}}},
		Metrics: metricsserver.Options{BindAddress: "0"},
	})
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	check(mgr.GetClient().Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}}))

	check(builder.ControllerManagedBy(mgr).
		Named("settings").
		For(&corev1.ConfigMap{}).
		Sharded().
		Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			if req.Name == "shop" {
				fmt.Println("this replica has", req)
				stop()
			}
			return reconcile.Result{}, nil
		})))
	check(mgr.Start(ctx))

	// Output:
	// this replica has default/shop
}
