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
(the current directory by default), and pins what a Makefile derives from
controller-runtime's version. Where controller-runtime is still imported, as by a
dependency, a replace directive puts Vane's drop-in in its place.

It type-checks the result before it touches a file. If that does not compile, it
says where, and changes nothing. It is safe to run again.`,
		Example: `  vane migrate --local ../vane --keep-imports
  vane migrate --local ../vane --dry-run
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
	flags.BoolVar(&opts.KeepImports, "keep-imports", false, "change no Go file, and use Vane through its drop-in")
	flags.StringVar(&opts.Local, "local", "", "use the checkout of Vane at `PATH`, through a replace directive")
	flags.StringVar(&opts.Version, "version", "", "the `VERSION` of Vane to require (default: the one already required, or the latest)")
	cmd.MarkFlagsMutuallyExclusive("local", "version")
	completeFlag(cmd, "local", completeDirectories)
	return cmd
}
