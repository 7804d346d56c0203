// Tour starts a local Kubernetes and the Website operator, takes one site
// through its life, and prints each step as it observes it.
//
//	go run ./examples/tour [--stay] [--kubeconfig FILE] [-v]
//
// With --stay it then keeps running, with a hot loop and a failing object to find
// in the inspector, whose address it prints.
//
// With --kubeconfig it runs on that cluster, in a namespace of its own, and
// removes what it added. It then skips the webhooks, which that cluster can't
// call. Nothing else selects a cluster: neither $KUBECONFIG nor ~/.kube/config.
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
	"time"

	"github.com/go-logr/logr"

	ctrl "github.com/vane/vane"
)

func main() {
	flags := flag.NewFlagSet("tour", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "tour the cluster in this `file`, not a local one")
	stay := flags.Bool("stay", false, "keep running at the end, and serve the inspector")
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
	if err := run(ctx, *kubeconfig, *stay); err != nil {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kubeconfig string, stay bool) (err error) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	t := &tour{began: time.Now(), abort: abort}
	defer func() { err = errors.Join(err, t.cleanUp()) }()
	if stay {
		if t.inspector, err = inspectorAddress(); err != nil {
			return err
		}
	}
	if err := t.connect(ctx, kubeconfig); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{
		t.installCRD, t.createNamespace, t.startOperator,
		t.tryWebhooks, t.createSite, t.deleteChild, t.editContent, t.deleteSite,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if stay {
		return t.stay(ctx)
	}
	t.heading("That was the tour. The operator's source is in examples/website.")
	return nil
}
