package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/vane/vane/internal/localcluster/controlplane"
)

// addVersion adds `vane version` and `vane --version`, which print the same.
func addVersion(root *cobra.Command) {
	info, _ := debug.ReadBuildInfo()
	root.Version = fmt.Sprintf("Vane:          %s\nGo:            %s %s/%s\nLocal cluster: Kubernetes %s\n",
		vaneVersion(info), runtime.Version(), runtime.GOOS, runtime.GOARCH, controlplane.KubernetesVersion)
	root.SetVersionTemplate("{{.Version}}")
	root.Flags().Bool("version", false, "the same as 'vane version'")
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the versions of Vane, Go and the local cluster",
		Long: `Version prints Vane's version or commit, the Go that built it, and the version of
Kubernetes that 'vane dev' builds. It contacts no cluster.`,
		Example: "  vane version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), root.Version)
			return err
		},
	})
}

// vaneVersion relies on the go command, which gives a build in a clone a version that
// ends in its commit, and in "+dirty" if files were changed.
func vaneVersion(info *debug.BuildInfo) string {
	switch {
	case info != nil && info.Main.Replace != nil:
		// The version that was required says nothing of what was built.
		return "replaced by " + info.Main.Replace.Path + " " + info.Main.Replace.Version
	case info != nil && info.Main.Version != "" && info.Main.Version != "(devel)":
		return info.Main.Version
	default:
		return "unknown (built without version control information)"
	}
}
