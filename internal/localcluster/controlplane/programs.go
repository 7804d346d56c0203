package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// A Program is the name of an executable.
type Program string

// The programs of a local cluster. Build makes all of them but Kubectl.
const (
	APIServer   Program = "kube-apiserver"
	Etcd        Program = "etcd"
	Controllers Program = "vane-controllers"
	Kubectl     Program = "kubectl"
)

var programs = []Program{APIServer, Etcd, Controllers}

// Find returns the program's path. It tries TEST_ASSET_<NAME>, the directory
// KUBEBUILDER_ASSETS and assetsDir, and last builds it, showing progress on
// standard error. A variable that leads nowhere is an error, because the user
// has asked for a particular version; assetsDir is only a hint.
func (p Program) Find(ctx context.Context, assetsDir string) (string, error) {
	variable := "TEST_ASSET_" + strings.ToUpper(strings.ReplaceAll(string(p), "-", "_"))
	if path := os.Getenv(variable); path != "" {
		if _, err := exec.LookPath(path); err != nil {
			return "", fmt.Errorf("%s does not name a program: %w", variable, err)
		}
		return path, nil
	}
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if p.existsIn(dir) {
			return filepath.Abs(p.In(dir))
		}
		if p == APIServer || p == Etcd {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS is %q, which holds no %s; correct it, or unset it to use Kubernetes %s built from source", dir, p, KubernetesVersion)
		}
	}
	if assetsDir != "" && p.existsIn(assetsDir) {
		return filepath.Abs(p.In(assetsDir))
	}
	if p == Kubectl {
		path, err := exec.LookPath(string(p))
		if err != nil {
			return "", fmt.Errorf("install kubectl or set %s: %w", variable, err)
		}
		return path, nil
	}
	dir, err := Build(ctx, os.Stderr)
	if err != nil {
		return "", err
	}
	return p.In(dir), nil
}

// In returns the path that the program has in dir.
func (p Program) In(dir string) string {
	if runtime.GOOS == "windows" {
		p += ".exe"
	}
	return filepath.Join(dir, string(p))
}

func (p Program) existsIn(dir string) bool {
	info, err := os.Stat(p.In(dir))
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}
