// Operator runs one scenario until its standard input ends. It is built twice: with
// controller-runtime, and with the drop-in in its place.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/vane/vane/test/twin/scenario"
)

func main() {
	name := flag.String("scenario", "", "the scenario to run")
	namespace := flag.String("namespace", "", "where its objects are")
	library := flag.Bool("library", false, "print the package that defines the manager, and exit")
	flag.Parse()
	if *library {
		fmt.Print(reflect.TypeFor[ctrl.Manager]().PkgPath())
		return
	}

	ctrl.SetLogger(zap.New())
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if err := scenario.Run(ctx, *name, *namespace); err != nil {
		fmt.Fprintln(os.Stderr, "the operator exits:", err)
		os.Exit(1)
	}
}
