// The benchmark runs one operator on Vane and on controller-runtime, against the
// same real API server. README.md has the manual, the method and the scorecard.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"

	vanelog "github.com/vane/vane/pkg/log"
)

func main() {
	vanelog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	b := &benchmark{options: o, log: log.New(stderr, "", log.Ltime), binaries: map[string]string{}}
	if o.serve != "" {
		return b.keepServer(ctx)
	}
	return b.run(ctx, stdout)
}
