package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/kindwatch"
)

func newWatchCommand() *cobra.Command {
	var (
		opts          kindwatch.Options
		rules         = clientcmd.NewDefaultClientConfigLoadingRules()
		overrides     clientcmd.ConfigOverrides
		allNamespaces bool
		output        string
	)
	rules.MigrationRules = nil // it only reads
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
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			// client-go would log, at length, the failures that it also returns.
			klog.SetLogger(logr.Discard())
			opts.Kinds, opts.Events, opts.Notices = args, cmd.OutOrStdout(), cmd.ErrOrStderr()
			if opts.Format, err = watchFormat(output, opts.Events); err != nil {
				return err
			}
			kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
			config, err := kubeconfig.ClientConfig()
			if clientcmd.IsEmptyConfig(err) {
				return errors.New("no cluster is configured; set KUBECONFIG or --kubeconfig, or start one with 'vane dev'")
			}
			if err == nil && !allNamespaces {
				opts.Namespace, _, err = kubeconfig.Namespace()
			}
			if err != nil {
				return fmt.Errorf("reading the kubeconfig: %w", err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return kindwatch.Run(ctx, config, opts)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "watch all namespaces, whatever -n says")
	flags.StringVarP(&opts.Labels, "selector", "l", "", "watch only objects with these `LABELS`, as in app=shop,tier!=db")
	flags.StringVar(&opts.Fields, "field-selector", "", "watch only objects with these `FIELDS`, as in spec.nodeName=worker-1")
	flags.StringVarP(&output, "output", "o", "text", "the `FORMAT`: text, or json for one object a line")
	flags.StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	kubectl := clientcmd.RecommendedConfigOverrideFlags("")
	kubectl.Timeout.Default, kubectl.Timeout.Description = "15s", "How long to wait for the server to say which kinds it has"
	clientcmd.BindOverrideFlags(&overrides, flags, kubectl)
	return cmd
}

func watchFormat(output string, out io.Writer) (kindwatch.Format, error) {
	file, isFile := out.(*os.File)
	switch {
	case output == "json":
		return kindwatch.JSON, nil
	case output != "text":
		return 0, fmt.Errorf("unknown output format %q; use text or json", output)
	case isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb":
		return kindwatch.ColorText, nil
	default:
		return kindwatch.Text, nil
	}
}
