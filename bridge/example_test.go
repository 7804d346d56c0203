package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/vane/vane/bridge"
	"github.com/vane/vane/internal/testing/testenv"
)

func ExampleNewCache() {
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie

	mgr, err := ctrl.NewManager(config, ctrl.Options{
		NewCache: bridge.NewCache, // the whole change
		Metrics:  metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	readOnce := manager.RunnableFunc(func(ctx context.Context) error {
		defer stop()
		var namespace corev1.Namespace
		err := mgr.GetClient().Get(ctx, client.ObjectKey{Name: "kube-system"}, &namespace)
		fmt.Println(namespace.Name, "is", namespace.Status.Phase)
		return err
	})
	if err := errors.Join(mgr.Add(readOnce), mgr.Start(ctx)); err != nil {
		log.Fatal(err)
	}
	// Output: kube-system is Active
}
