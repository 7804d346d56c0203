package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vane/vane/cmd/vane/internal/apply"
	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/manifest"
	"github.com/vane/vane/pkg/envtest"
)

func newDevCommand() *cobra.Command {
	var paths []string
	var prepare bool
	cmd := &cobra.Command{
		Use:   "dev [--apply PATH]... [-- COMMAND...]",
		Short: "Run a local Kubernetes cluster, and a command against it",
		Long: `Dev starts a real API server, etcd and Kubernetes' workload controllers on
loopback. Pods become ready, but no container runs. The first run builds
Kubernetes ` + controlplane.KubernetesVersion + ` from source, which takes a few minutes.

With a command, dev runs it with KUBECONFIG set and exits with its status.
Without one, it runs until it is interrupted. Then the cluster's data is gone.`,
		Example: `  vane dev
  vane dev --apply config/crd/bases -- go run ./cmd
  export KUBEBUILDER_ASSETS="$(vane dev --prepare)"`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeFiles,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q: a command goes after --, and each path needs its own --apply", args[0])
			}
			if prepare && len(args)+len(paths) > 0 {
				return errors.New("--prepare only builds, so it takes neither --apply nor a command")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, command []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals...)
			defer stop()
			if !prepare {
				return runDev(ctx, cmd, paths, command)
			}
			dir, err := controlplane.Build(ctx, cmd.ErrOrStderr())
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&paths, "apply", nil, "apply the manifests at `PATH`, a file or a directory; may be repeated")
	cmd.Flags().BoolVar(&prepare, "prepare", false, "only build the cluster's programs, and print their directory")
	completeFlag(cmd, "apply", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	return cmd
}

// runDev reports on standard error, so that standard output is the command's.
func runDev(ctx context.Context, cmd *cobra.Command, paths, command []string) (err error) {
	documents, err := loadManifests(paths)
	if err != nil {
		return err
	}
	if len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil {
			return err
		}
	}
	// Start would build as well, but cannot be interrupted.
	for _, program := range []controlplane.Program{controlplane.APIServer, controlplane.Etcd, controlplane.Controllers} {
		if _, err := program.Find(ctx, ""); err != nil {
			return err
		}
	}

	log := cmd.ErrOrStderr()
	cluster := &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false)}
	config, err := cluster.Start()
	if err != nil {
		return err
	}
	defer func() {
		if err := cluster.Stop(); err != nil {
			fmt.Fprintln(log, "vane: stop the cluster:", err)
		}
	}()
	if err := apply.All(ctx, config, documents, func(object *unstructured.Unstructured) {
		fmt.Fprintf(log, "vane: applied %s %s\n", object.GetKind(), strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/"))
	}); err != nil {
		return err
	}
	// That directory is removed with the cluster, even if we are killed.
	kubeconfig := filepath.Join(cluster.ControlPlane.APIServer.CertDir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, cluster.KubeConfig, 0o600); err != nil {
		return err
	}
	announce(log, config.Host, kubeconfig)

	if len(command) == 0 {
		fmt.Fprintln(log, "vane: press Ctrl-C to stop")
		<-ctx.Done()
		return nil
	}
	child := exec.Command(command[0], command[1:]...)
	child.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), log
	return runCommand(ctx, child)
}

func loadManifests(paths []string) ([]manifest.Document, error) {
	var all []manifest.Document
	for _, path := range paths {
		documents, err := manifest.Load(path)
		if err != nil {
			return nil, err
		}
		if len(documents) == 0 {
			return nil, fmt.Errorf("%s holds no objects (of a directory, only the .yaml, .yml and .json files directly in it are read)", path)
		}
		all = append(all, documents...)
	}
	return all, apply.Check(all)
}

func announce(log io.Writer, host, kubeconfig string) {
	set := "export KUBECONFIG='" + strings.ReplaceAll(kubeconfig, "'", `'\''`) + "'"
	if runtime.GOOS == "windows" {
		set = "$env:KUBECONFIG = '" + strings.ReplaceAll(kubeconfig, "'", "''") + "'"
	}
	fmt.Fprintf(log, "vane: the cluster is ready at %s. To point kubectl at it:\n\n    %s\n\n", host, set)
}
