package manager_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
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
