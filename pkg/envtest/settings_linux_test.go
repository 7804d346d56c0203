package envtest_test

import (
	"testing"

	"github.com/vane/vane/pkg/envtest"
)

func TestSetupEnvtestsDirectoryFollowsXDG(t *testing.T) {
	t.Setenv("HOME", "/home/user")
	for dataHome, want := range map[string]string{
		"":      "/home/user/.local/share/kubebuilder-envtest/k8s",
		"/data": "/data/kubebuilder-envtest/k8s",
	} {
		t.Setenv("XDG_DATA_HOME", dataHome)
		if got, err := envtest.SetupEnvtestDefaultBinaryAssetsDirectory(); err != nil || got != want {
			t.Errorf("with XDG_DATA_HOME=%s: got %q, %v; want %q", dataHome, got, err, want)
		}
	}
}
