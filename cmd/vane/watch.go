package main

import (
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/vane/vane/cmd/vane/internal/kindwatch"
)

func newWatchCommand() *cobra.Command {
	var (
		opts    kindwatch.Options
		cluster clusterFlags
		output  outputFormat
	)
	cmd := &cobra.Command{
		Use:   "watch KIND[/NAME]...",
		Short: "Show objects change, field by field, and who changed them",
		Long: `Watch prints each create, update and delete of the given kinds, with the fields that
changed and the field manager that changed them. It runs until it is interrupted.

Kinds are named as for kubectl get, and may be custom ones. The values in Secrets,
and in their annotations, are never shown.`,
		Example: `  vane watch deploy,rs,po -n shop
  vane watch deploy/web
  vane watch certificates.cert-manager.io secrets -A -l app=shop -o json`,
		ValidArgsFunction: cluster.completeKinds,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Kinds, opts.Events, opts.Notices = args, cmd.OutOrStdout(), cmd.ErrOrStderr()
			opts.Format = watchFormat(output, opts.Events)
			config, namespace, err := cluster.load()
			if err != nil {
				return err
			}
			opts.Namespace = namespace
			ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals...)
			defer stop()
			return kindwatch.Run(ctx, config, opts)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&opts.Labels, "selector", "l", "", "watch only objects with these `LABELS`, as in app=shop,tier!=db")
	flags.StringVar(&opts.Fields, "field-selector", "", "watch only objects with these `FIELDS`, as in spec.nodeName=worker-1")
	output.bind(cmd, "text, or json for one object a line")
	cluster.bind(cmd)
	return cmd
}

func watchFormat(output outputFormat, out io.Writer) kindwatch.Format {
	file, isFile := out.(*os.File)
	switch {
	case output == jsonOutput:
		return kindwatch.JSON
	case isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb":
		return kindwatch.ColorText
	default:
		return kindwatch.Text
	}
}
