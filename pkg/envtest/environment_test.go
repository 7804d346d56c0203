package envtest_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

func TestAddedUserIsKnownByNameAndGroupsButHasNoRights(t *testing.T) {
	user, err := sharedEnvironment(t).AddUser(envtest.User{Name: "ada", Groups: []string{"devs"}}, &rest.Config{QPS: 7, Burst: 7})
	check(t, err)
	if user.Config().QPS != 7 {
		t.Errorf("QPS is %v, want the base's 7", user.Config().QPS)
	}
	content, err := user.KubeConfig()
	check(t, err)

	for _, config := range []*rest.Config{user.Config(), configIn(t, content)} {
		client := clientFor(t, config)
		review, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		check(t, err)
		if who := review.Status.UserInfo; who.Username != "ada" || !slices.Contains(who.Groups, "devs") {
			t.Errorf("the server sees %+v", who)
		}
		if _, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("listing Pods gave %v, want Forbidden", err)
		}
	}
}

func TestAddUserNeedsANameAndARunningServer(t *testing.T) {
	_, err := sharedEnvironment(t).AddUser(envtest.User{}, nil)
	wantError(t, err, "needs a name")
	_, err = new(envtest.Environment).AddUser(envtest.User{Name: "ada"}, nil)
	wantError(t, err, "running")
}

func TestFailedStartShowsTheServersComplaintAndLeavesNothing(t *testing.T) {
	testenv.SkipIfShort(t)
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 4 * time.Minute}
	env.ControlPlane.GetAPIServer().Configure().Enable("no-such-flag")
	_, err := env.Start()
	wantError(t, err, "kube-apiserver ended before it was ready", "unknown flag: --no-such-flag")
	wantReleased(t, env)
}

func wantReleased(t *testing.T, env *envtest.Environment) {
	t.Helper()
	plane := env.ControlPlane
	for _, dir := range []string{plane.Etcd.DataDir, plane.APIServer.CertDir, env.WebhookInstallOptions.LocalServingCertDir} {
		if _, err := os.Stat(dir); dir == "" || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the directory %q was not made and removed: %v", dir, err)
		}
	}
	for _, address := range []string{plane.Etcd.URL.Host, plane.APIServer.HostPort()} {
		if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" {
			t.Errorf("a server was at %s, want loopback", address)
		}
		check(t, controlplane.CheckFree(address))
	}
}

func TestStartGivesUpAtItsTimeout(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Setenv("KUBEBUILDER_CONTROLPLANE_START_TIMEOUT", "1ns")
	_, err := (&envtest.Environment{UseExistingCluster: new(false)}).Start()
	wantError(t, err, "etcd was not ready within 1ns")
}

func TestBadVariablesAreNamed(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, name := range []string{"USE_EXISTING_CLUSTER", "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT",
		"KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT", "KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT", "TEST_ASSET_KUBE_APISERVER"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("USE_EXISTING_CLUSTER", "false")
			t.Setenv(name, "perhaps")
			_, err := new(envtest.Environment).Start()
			wantError(t, err, name, "perhaps")
		})
	}
}

// A suite that gets a local cluster from controller-runtime must never get the developer's.
func TestOnlyTheWordTrueChoosesTheExistingCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("TEST_ASSET_KUBE_APISERVER", filepath.Join(t.TempDir(), "absent"))
	const existing, local = "find the existing cluster", "TEST_ASSET_KUBE_APISERVER"
	for value, want := range map[string]string{"true": existing, "TRUE": existing, "tRue": existing, "1": local, "t": local, "False": local, "0": local} {
		t.Setenv("USE_EXISTING_CLUSTER", value)
		_, err := new(envtest.Environment).Start()
		wantError(t, err, want)
	}
}

func TestEtcdRefusesDataOfAnotherFormat(t *testing.T) {
	testenv.SkipIfShort(t)
	etcd := &envtest.Etcd{DataDir: t.TempDir()}
	mark := writeFile(t, etcd.DataDir, "vane-format", "2\n")
	wantError(t, etcd.Start(), etcd.DataDir, `format "2"`)
	_, err := os.Stat(mark)
	check(t, err)
}

func TestEtcdRefusesAnAddressInUse(t *testing.T) {
	taken := sharedEnvironment(t).ControlPlane.Etcd.URL
	wantError(t, (&envtest.Etcd{URL: taken}).Start(), taken.Host)
}

func TestExistingClusterIsFoundThroughTheEnvironmentAndOutlivesStop(t *testing.T) {
	shared := testenv.Config(t)
	t.Setenv("KUBECONFIG", writeFile(t, t.TempDir(), "kubeconfig", string(testenv.KubeConfig(t))))
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	env := &envtest.Environment{}
	_, err := env.Start()
	check(t, err)
	check(t, env.Stop())

	config := configIn(t, env.KubeConfig)
	if config.Host != shared.Host {
		t.Fatalf("joined %s, want %s", config.Host, shared.Host)
	}
	_, err = clientFor(t, config).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	check(t, err)
}
