// Website is an operator that serves the files of a ConfigMap over HTTP. See README.md.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd webhook rbac:roleName=website-operator paths=.;./api/...;./controller;./webhook output:crd:dir=chart/crds output:rbac:dir=chart/generated output:webhook:dir=chart/generated

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strconv"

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
	"github.com/vane/vane/pkg/metrics/filters"
)

// Leader election needs these. The chart replaces the namespace with its own.
//
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=website-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=website-system,resources=leases,resourceNames=website-operator,verbs=get;watch;update
// +kubebuilder:rbac:groups="",namespace=website-system,resources=events,verbs=create;patch

// The metrics server asks the API server who a caller is, and what they may read.
//
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func main() {
	var options ctrl.Options
	options.Metrics.SecureServing, options.Metrics.FilterProvider = true, filters.WithAuthenticationAndAuthorization
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve /metrics, over HTTPS to those who may get it; 0 for nowhere")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "where to serve /healthz and /readyz; 0 for nowhere")
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "let one replica at a time do the work")
	flag.DurationVar(&options.DrainTimeout, "drain-timeout", 0, "how long running reconciles and the webhooks go on after SIGTERM")
	webhooks := flag.String("webhook-bind-address", "0", "where to serve the webhooks; 0 for nowhere")
	namespace := flag.String("own-namespace", "default", "where to keep the Lease and the webhooks' certificates")
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	config, err := target.Config()
	if err == nil {
		err = run(ctrl.SetupSignalHandler(), config, options, *namespace, *webhooks)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "website:", err)
		os.Exit(1)
	}
}

// run operates Websites until ctx ends.
func run(ctx context.Context, config *rest.Config, options ctrl.Options, namespace, webhookAddress string) error {
	options.LeaderElectionNamespace, options.LeaderElectionID = namespace, "website-operator"
	options.LeaderElectionReleaseOnCancel = true // safe, since the process exits when the manager has stopped
	if webhookAddress != "0" {
		host, portText, err := net.SplitHostPort(webhookAddress)
		port, _ := strconv.Atoi(portText)
		if err != nil || port < 1 {
			return fmt.Errorf("--webhook-bind-address is %q: give an address with a fixed port, such as :9443", webhookAddress)
		}
		options.WebhookServer = webhook.NewServer(host, port, namespace)
	}
	options.Scheme, options.Cache = runtime.NewScheme(), controller.CacheOptions()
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
