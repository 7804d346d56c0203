package envtest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/vane/vane/internal/localcluster/controlplane"
)

// DefaultBinaryAssetsIndexURL is the list of the Kubernetes project's own
// releases of the programs. Start reads this variable each time it needs it.
var DefaultBinaryAssetsIndexURL = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"

// SetupEnvtestDefaultBinaryAssetsDirectory returns the directory under which
// the setup-envtest tool keeps its downloads. As a BinaryAssetsDirectory, it
// lets DownloadBinaryAssets share them.
func SetupEnvtestDefaultBinaryAssetsDirectory() (string, error) {
	const name = "kubebuilder-envtest"
	var base string
	var err error
	switch runtime.GOOS {
	case "windows":
		base, err = os.UserCacheDir() // %LocalAppData%
	case "darwin":
		if base, err = os.UserConfigDir(); err == nil { // ~/Library/Application Support
			return filepath.Join(base, "io.kubebuilder.envtest", "k8s"), nil
		}
	default:
		if base = os.Getenv("XDG_DATA_HOME"); base == "" {
			base, err = os.UserHomeDir()
			base = filepath.Join(base, ".local", "share")
		}
	}
	if err != nil {
		return "", fmt.Errorf("find setup-envtest's directory: %w", err)
	}
	return filepath.Join(base, name, "k8s"), nil
}

// download points the control plane at the release that the options name.
func (te *Environment) download() error {
	root := te.BinaryAssetsDirectory
	if err := te.downloads.ensure(&root, "vane-download-"); err != nil {
		return fmt.Errorf("make the directory for downloads: %w", err)
	}
	dir, err := controlplane.Download{
		IndexURL: cmp.Or(te.DownloadBinaryAssetsIndexURL, DefaultBinaryAssetsIndexURL),
		Version:  te.DownloadBinaryAssetsVersion,
		Root:     root,
		Progress: os.Stderr,
	}.Run(context.Background())
	if err != nil {
		return err
	}
	plane := &te.ControlPlane
	plane.Etcd.Path, plane.APIServer.Path, plane.KubectlPath = controlplane.Etcd.In(dir), controlplane.APIServer.In(dir), controlplane.Kubectl.In(dir)
	return nil
}
