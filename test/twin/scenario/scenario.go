// Package scenario holds the twin suite's operators, one in each file, with what their
// users do and the state that is right. They use controller-runtime's API and nothing of
// Vane's; testapi is only a kind.
//
// They are written as people write them, with the shortcuts that controller-runtime
// forgives. One that also goes wrong there now and then makes the suite flaky.
package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/vane/vane/internal/testing/testapi"
)

// Scenario is an operator and its world.
type Scenario struct {
	// Resources are those that a fault may single out.
	Resources []string
	// Standbys is the number of processes beside the first.
	Standbys int

	// These run in the operator. Options may be nil.
	Options func(*ctrl.Options)
	Setup   func(mgr ctrl.Manager, namespace string) error

	// These run in the test, with a client that meets no faults and is confined to the namespace.

	// Change makes one of a user's edits. What it draws must not depend on the cluster.
	Change func(context.Context, client.Client, *rand.Rand) error
	// Check returns nil if the state is right.
	Check func(context.Context, client.Client) error
}

// All has the scenarios by name. Each file adds its own.
var All = map[string]Scenario{}

// Run runs the operator of a scenario until ctx ends.
func Run(ctx context.Context, name, namespace string) error {
	s, found := All[name]
	if !found {
		return fmt.Errorf("there is no scenario %q", name)
	}
	options := ctrl.Options{
		Scheme:                  testapi.Scheme(),
		Cache:                   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		LeaderElectionNamespace: namespace,
	}
	if s.Options != nil {
		s.Options(&options)
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	if err := s.Setup(mgr, namespace); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
