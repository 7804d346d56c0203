package target_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vane/vane/examples/internal/target"
)

func TestTheHomeKubeconfigIsUsedOnlyWhenNamed(t *testing.T) {
	home := t.TempDir()
	path := filepath.Join(home, ".kube", "config")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	const kubeconfig = `
current-context: home
contexts: [{name: home, context: {cluster: home}}]
clusters: [{name: home, cluster: {server: "https://127.0.0.1:1"}}]`
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	t.Setenv("KUBECONFIG", "")
	if _, err := target.Config(); err == nil || !strings.Contains(err.Error(), "--kubeconfig") {
		t.Errorf("with no cluster named: got %v, want advice to name one", err)
	}
	t.Setenv("KUBECONFIG", path)
	if cfg, err := target.Config(); err != nil || cfg.Host != "https://127.0.0.1:1" {
		t.Errorf("with KUBECONFIG set: got %v, %v", cfg, err)
	}
}
