// The whole operator, shaped as kubebuilder scaffolds one. It is written for Vane,
// and becomes the peer by a change of its import prefix alone.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/log/zap"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

var activity meter.Activity

func main() {
	m, err := meter.New(os.Stdin, os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	err = m.Serve(func(ctx context.Context, req protocol.Request) (float64, error) {
		if req.Op != protocol.Join {
			return activity.Do(req)
		}
		go func() { log.Fatal("the manager stopped: ", run(ctx)) }()
		return 0, nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	ctrl.SetLogger(zap.New(zap.UseDevMode(false)))
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		return err
	}
	restConfig := ctrl.GetConfigOrDie()
	restConfig.Wrap(activity.CountRequests)
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:     scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: protocol.ShardWorkers},
	})
	if err != nil {
		return err
	}
	if err := (&reconciler{mgr.GetClient()}).setupWithManager(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
