// Website is an operator that serves the files of a ConfigMap over HTTP. See README.md.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd rbac:roleName=website-operator paths=.;./api/...;./controller output:crd:dir=config output:rbac:dir=config

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/examples/internal/target"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/examples/website/webhook"
	"github.com/vane/vane/pkg/healthz"
	"github.com/vane/vane/pkg/log/zap"
)

// Leader election needs these:
//
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;watch;create;update
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

func main() {
	var options ctrl.Options
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve /metrics; 0 for nowhere")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "where to serve /healthz and /readyz; 0 for nowhere")
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "let one replica at a time do the work")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-elect-namespace", "", "where to keep the Lease; in a Pod, its own namespace by default")
	webhooks := flag.Bool("webhooks", false, "serve the webhooks on port 9443, for a Pod behind their Service")
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))
	if *webhooks {
		options.WebhookServer = webhook.NewServer("", 9443)
	}

	config, err := target.Config()
	if err == nil {
		err = run(ctrl.SetupSignalHandler(), config, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "website:", err)
		os.Exit(1)
	}
}

// run operates Websites until ctx ends.
func run(ctx context.Context, config *rest.Config, options ctrl.Options) error {
	options.LeaderElectionID = "website-operator"
	options.Scheme = runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(options.Scheme), websitev1.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if options.WebhookServer != nil {
		if err := webhook.Setup(mgr); err != nil {
			return err
		}
	}
	if err := errors.Join(
		controller.Setup(mgr),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
