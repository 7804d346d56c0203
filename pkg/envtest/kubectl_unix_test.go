//go:build unix

package envtest_test

import (
	"io"
	"os"
	"testing"

	"github.com/vane/vane/pkg/envtest"
)

func TestKubectlIsGivenTheUsersKubeconfig(t *testing.T) {
	script := writeFile(t, t.TempDir(), "kubectl", "#!/bin/sh\ncat \"${1#--kubeconfig=}\"; shift; printf %s \"$*\" >&2; exit 3\n")
	check(t, os.Chmod(script, 0o700))
	env := sharedEnvironment(t)
	before := env.ControlPlane.KubectlPath
	t.Cleanup(func() { env.ControlPlane.KubectlPath = before })
	env.ControlPlane.KubectlPath = ""
	t.Setenv("TEST_ASSET_KUBECTL", script)
	user, err := env.AddUser(envtest.User{Name: "ada"}, nil)
	check(t, err)
	kubectl, err := user.Kubectl()
	check(t, err)

	stdout, stderr, err := kubectl.Run("get", "pods")
	wantError(t, err, "exit status 3")
	want, err := user.KubeConfig()
	check(t, err)
	if got, _ := io.ReadAll(stdout); string(got) != string(want) {
		t.Errorf("its kubeconfig is\n%s\nwant\n%s", got, want)
	}
	if got, _ := io.ReadAll(stderr); string(got) != "get pods" {
		t.Errorf("its other arguments are %q", got)
	}
}

func TestStartFillsInKubectlPath(t *testing.T) {
	t.Setenv("TEST_ASSET_KUBECTL", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	env := &envtest.Environment{UseExistingCluster: new(false), BinaryAssetsDirectory: t.TempDir()}
	want := writeFile(t, env.BinaryAssetsDirectory, "kubectl", "#!/bin/sh\n")
	env.ControlPlane.Etcd, env.ControlPlane.APIServer = &envtest.Etcd{Path: "false"}, &envtest.APIServer{Path: "false"}
	_, err := env.Start()
	wantError(t, err, "etcd ended")
	if got := env.ControlPlane.KubectlPath; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
