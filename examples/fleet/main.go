// Fleet starts two local Kubernetes API servers, runs one reconciler in both, and prints each
// step as it observes it. The operator is in operator.go, and the steps are in story.go.
//
//	go run ./examples/fleet [-v]
//
// It uses no other cluster, whatever $KUBECONFIG or ~/.kube/config say.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

func main() {
	flags := flag.NewFlagSet("fleet", flag.ExitOnError)
	verbose := flags.Bool("v", false, "show the operator's log")
	if err := flags.Parse(os.Args[1:]); err != nil || flags.NArg() > 0 {
		flags.Usage()
		os.Exit(2)
	}
	logger := logr.Discard()
	if *verbose {
		logger = logr.FromSlogHandler(slog.Default().Handler())
	}
	ctrl.SetLogger(logger)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal skips the clean-up
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "fleet:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Println("Start two local API servers. The operator's manager uses the first.")
	home, err := startServer(ctx, "home")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, home.Stop()) }()
	edge, err := startServer(ctx, "default/edge")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, edge.Stop()) }()

	mgr, err := ctrl.NewManager(home.Config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	f, err := setUp(mgr)
	if err != nil {
		return err
	}
	// Whichever of the manager and the story ends first stops the other.
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		err := mgr.Start(ctx)
		stop()
		stopped <- err
	}()
	err = story{f, home, edge}.tell(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx) // such as Ctrl-C
	}
	stop()
	return errors.Join(err, <-stopped)
}

// server is a local cluster, with the name that it will have in the fleet.
type server struct {
	*envtest.Environment
	name   string
	client client.Client // straight to the server, as kubectl would go
}

func startServer(ctx context.Context, name string) (*server, error) {
	s := &server{Environment: &envtest.Environment{UseExistingCluster: new(false)}, name: name}
	started := make(chan error, 1)
	go func() {
		config, err := s.Start()
		if err == nil {
			s.client, err = client.New(config, client.Options{})
		}
		started <- err
	}()
	select {
	case <-ctx.Done(): // Start cannot be cancelled, but its processes end with ours
		return nil, context.Cause(ctx)
	case err := <-started:
		if err != nil {
			return nil, errors.Join(err, s.Stop())
		}
	}
	fmt.Printf("    %s is at %s\n", name, s.Config.Host)
	return s, nil
}
