package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/vane/vane/internal/localcluster/process"
)

// runCommand runs the user's command to its end, and sees that it gets each stop
// signal exactly once: operators take a second one as an order to exit uncleanly.
func runCommand(ctx context.Context, cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, stopSignals...)
	defer signal.Stop(signals)
	if ctx.Err() != nil { // a signal came while the cluster was starting
		return context.Cause(ctx)
	}

	forward, wait, err := startCommand(cmd)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	for {
		select {
		case sig := <-signals:
			forward(sig)
		case err := <-ended:
			return statusOf(err)
		}
	}
}

func startCommand(cmd *exec.Cmd) (forward func(os.Signal), wait func() error, err error) {
	if input, isFile := cmd.Stdin.(*os.File); isFile && term.IsTerminal(int(input.Fd())) {
		// To read the terminal it must stay in our process group, where Ctrl-C
		// reaches it directly.
		return func(sig os.Signal) {
			if sig != os.Interrupt {
				_ = cmd.Process.Signal(sig) // fails only if it has ended
			}
		}, cmd.Wait, cmd.Start()
	}
	// In a group of its own, signals also reach what it starts, as `go run` needs.
	p, err := process.Start(cmd)
	if err != nil {
		return nil, nil, err
	}
	return p.Signal, p.Wait, nil
}

// statusOf gives a failed command's status as a shell would.
func statusOf(err error) error {
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(failure.ExitCode())
}
