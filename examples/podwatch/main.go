// Podwatch prints where Pods run, as they come and go. It wires an informer, a
// queue and workers by hand, with no manager, to show what a controller is made of.
//
//	go run ./examples/podwatch --kubeconfig FILE [--namespace NAME]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"

	"github.com/vane/vane/examples/internal/target"
	vanelog "github.com/vane/vane/pkg/log"
)

func main() {
	namespace := flag.String("namespace", "", "the namespace to watch; all by default")
	flag.Parse()
	vanelog.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	config, err := target.Config()
	if err == nil {
		err = watchPods(ctx, config, *namespace, log.New(os.Stdout, "", log.Ltime))
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "podwatch:", err)
		os.Exit(1)
	}
}
