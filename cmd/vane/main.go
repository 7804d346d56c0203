// Vane is the command-line companion of the Vane library: it runs a local
// Kubernetes cluster, shows objects change and why they were reconciled, and moves
// operators over from controller-runtime.
package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}

func main() {
	// client-go would log, at length, the failures that it also returns.
	klog.SetLogger(logr.Discard())
	err := newRootCommand().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "vane:", err)
		os.Exit(1)
	}
}

// An exitStatus ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "vane",
		Short: "Tools for writing Kubernetes operators with Vane",
		Example: `  vane dev -- go run .           # run an operator on a local cluster
  vane watch deploy,po           # see objects change
  vane why deploy/web            # see why one was reconciled
  vane migrate --local ../vane   # move over from controller-runtime`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(newDevCommand(), newMigrateCommand(), newWatchCommand(), newWhyCommand())
	addVersion(root)
	addCompletion(root)
	root.InitDefaultHelpCmd()
	subcommand(root, "help").Example = "  vane help watch"
	return root
}

// subcommand finds one of the commands that cobra adds itself.
func subcommand(parent *cobra.Command, name string) *cobra.Command {
	cmd, _, _ := parent.Find([]string{name})
	return cmd
}
