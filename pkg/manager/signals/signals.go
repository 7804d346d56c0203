// Package signals ties a manager's life to the signals that stop a process.
package signals

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var installed atomic.Bool

// SetupSignalHandler returns a context that ends at the first SIGTERM or
// SIGINT. A second signal exits the process with status 1.
//
// Signals belong to the whole process, so a second call panics.
func SetupSignalHandler() context.Context {
	if installed.Swap(true) {
		panic("signals: SetupSignalHandler was called twice; share the context that the first call returned")
	}
	received := make(chan os.Signal, 2)
	signal.Notify(received, syscall.SIGTERM, os.Interrupt)

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		<-received
		stop()
		<-received
		os.Exit(1)
	}()
	return ctx
}
