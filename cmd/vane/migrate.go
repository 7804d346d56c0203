package main

import (
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/vane/vane/cmd/vane/internal/migrate"
)

func newMigrateCommand() *cobra.Command {
	var opts migrate.Options
	cmd := &cobra.Command{
		Use:   "migrate [DIR]",
		Short: "Move an operator from controller-runtime to Vane",
		Long: `Migrate rewrites the imports, go.mod, go.sum and vendor/ of every Go module in DIR
(the current directory by default), and pins what kubebuilder's Makefile derives
from controller-runtime's version.

It type-checks the result before it touches a file. If the code needs something
that Vane lacks, it says where, and changes nothing. It is safe to run again.`,
		Example: `  vane migrate --local ../vane --dry-run
  vane migrate --local ../vane
  vane migrate operators/backup --version main`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeDirectories),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Dir = "."
			if len(args) == 1 {
				opts.Dir = args[0]
			}
			// A signal must not stop it halfway through replacing files.
			ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals...)
			defer stop()
			return migrate.Run(ctx, opts, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.DryRun, "dry-run", false, "show the diff and change nothing")
	flags.BoolVar(&opts.Force, "force", false, "migrate even if the result does not compile")
	flags.StringVar(&opts.Local, "local", "", "use the checkout of Vane at `PATH`, through a replace directive")
	flags.StringVar(&opts.Version, "version", "", "the `VERSION` of Vane to require (default: the one already required, or the latest)")
	cmd.MarkFlagsMutuallyExclusive("local", "version")
	completeFlag(cmd, "local", completeDirectories)
	return cmd
}
