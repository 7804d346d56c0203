package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vane/vane/cmd/vane/internal/apply"
	"github.com/vane/vane/cmd/vane/internal/devcluster"
	"github.com/vane/vane/internal/localcluster/controlplane"
)

type devOptions struct {
	paths   []string
	dataDir string
	account apply.Account
	watch   bool
	command []string
}

func newDevCommand() *cobra.Command {
	var opts devOptions
	var as string
	var prepare bool
	cmd := &cobra.Command{
		Use:   "dev [flags] [-- COMMAND...]",
		Short: "Run a local Kubernetes cluster, and a command against it",
		Long: `Dev starts a real API server, etcd and Kubernetes' workload controllers on
loopback. Pods become ready, but no container runs. The first run builds
Kubernetes ` + controlplane.KubernetesVersion + ` from source, which takes several minutes.

With a command, dev runs it with KUBECONFIG set and exits with its status.
Without one, or with --watch, it runs until Ctrl-C.

Webhooks in the manifests that call a Service are pointed at the command, whose
webhook server finds its address and certificate in VANE_DEV_WEBHOOKS. Objects
that those webhooks would see are applied once the command serves them.

An object is applied again only when its manifest has changed. RBAC and admission
rules that leave the manifests are deleted, and all other objects are kept.`,
		Example: `  vane dev
  vane dev --apply config/crd/bases -- go run ./cmd
  vane dev --watch --data-dir .vane --apply config/crd/bases --apply config/webhook -- go run ./cmd
  vane dev --as system/controller-manager --apply config/crd/bases --apply config/rbac -- make run
  vane dev --apply - -- go run ./cmd   # after "kustomize build config/default |"
  export KUBEBUILDER_ASSETS="$(vane dev --prepare)"`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeFiles,
		Args: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case len(args) > 0 && cmd.ArgsLenAtDash() != 0:
				return fmt.Errorf("unexpected argument %q: a command goes after --, and each path needs its own --apply", args[0])
			case prepare && len(args)+cmd.Flags().NFlag() > 1:
				return errors.New("--prepare only builds, so it takes no other flag and no command")
			case opts.watch && len(args) == 0 && !slices.ContainsFunc(opts.paths, func(path string) bool { return path != apply.Stdin }):
				return errors.New("--watch has nothing to watch: give a command after --, or files to --apply")
			case cmd.Flags().Changed("data-dir") && opts.dataDir == "":
				return errors.New("--data-dir is empty, so nothing would be kept")
			case cmd.Flags().Changed("as"):
				opts.account, err = apply.ParseAccount(as)
			}
			return err
		},
		RunE: func(cmd *cobra.Command, command []string) error {
			opts.command = command
			return untilSignalled(cmd.Context(), func(ctx context.Context) error {
				if !prepare {
					return runDev(ctx, opts, console{cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()})
				}
				dir, err := controlplane.Build(ctx, cmd.ErrOrStderr())
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
				}
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&opts.paths, "apply", nil, "apply the manifests at `PATH`: a file, a directory, or - for a pipe; may be repeated")
	flags.BoolVar(&opts.watch, "watch", false, "restart the command when Go files change, and apply manifests again when they do")
	flags.StringVar(&as, "as", "", "run the command with the rights of `NAMESPACE/SERVICEACCOUNT`")
	flags.StringVar(&opts.dataDir, "data-dir", "", "keep the cluster and its kubeconfig in `DIR` between runs")
	flags.BoolVar(&prepare, "prepare", false, "only build the cluster's programs, and print their directory")
	completeFlag(cmd, "apply", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	completeFlag(cmd, "data-dir", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
	completeFlag(cmd, "as", cobra.NoFileCompletions)
	return cmd
}

// A console is how vane dev meets its user. It reports on err, so that out is the command's.
type console struct {
	in       io.Reader
	out, err io.Writer
}

func (c console) say(format string, args ...any) {
	fmt.Fprintln(c.err, "vane:", fmt.Sprintf(format, args...))
}

// untilSignalled gives run a context that the first stop signal ends. Ctrl-C is the usual way
// to leave, so after it nothing counts as a failure. After another signal the command's status
// stands, so that a CI job that was cut short doesn't pass.
func untilSignalled(ctx context.Context, run func(context.Context) error) error {
	first := make(chan os.Signal, 1)
	signal.Notify(first, stopSignals...)
	defer signal.Stop(first)
	// Ctrl-C also ends the tee in `vane dev | tee log`, and writing to that must not end us.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	ctx, stop := signal.NotifyContext(ctx, stopSignals...)
	defer stop()
	err := run(ctx)
	select {
	case sig := <-first:
		if err == nil || sig == os.Interrupt {
			return nil
		}
		if status, ok := errors.AsType[exitStatus](err); ok {
			return status
		}
		return exitStatus(128 + sig.(syscall.Signal))
	default:
		return err
	}
}

func runDev(ctx context.Context, opts devOptions, console console) error {
	if len(opts.command) > 0 {
		if _, err := exec.LookPath(opts.command[0]); err != nil {
			return err
		}
	}
	sources, err := openManifests(ctx, opts.paths, console.in)
	if err != nil {
		return err
	}
	// Programs are run from there, and GOTMPDIR is how users say that the usual place forbids that.
	scratch, err := os.MkdirTemp(askGo(ctx, "env", "GOTMPDIR"), "vane-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	dir, err := devcluster.OpenDir(cmp.Or(opts.dataDir, scratch))
	if err != nil {
		return fmt.Errorf("the cluster's directory: %w", err)
	}
	defer dir.Close()

	cluster := &devcluster.Cluster{Dir: dir, Scratch: scratch}
	defer func() {
		if err := cluster.Stop(); err != nil {
			console.say("stop the cluster: %v", err)
		}
	}()
	if err := cluster.Start(ctx, console.err); err != nil {
		return err
	}
	return (&devLoop{devOptions: opts, console: console, cluster: cluster, sources: sources}).run(ctx)
}

// openManifests gives way to Ctrl-C while it waits for a pipe. The read cannot be cancelled, and ends with the program.
func openManifests(ctx context.Context, paths []string, stdin io.Reader) ([]*apply.Source, error) {
	var sources []*apply.Source
	opened := make(chan error, 1)
	go func() {
		var err error
		sources, err = apply.Open(paths, stdin)
		opened <- err
	}()
	select {
	case err := <-opened:
		return sources, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
