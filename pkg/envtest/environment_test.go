package envtest_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

func TestAddedUserIsKnownByNameAndGroupsButHasNoRights(t *testing.T) {
	user, err := testenv.Environment(t).AddUser(envtest.User{Name: "ada", Groups: []string{"devs"}}, &rest.Config{QPS: 7, Burst: 7})
	check(t, err)
	if user.Config().QPS != 7 {
		t.Errorf("QPS is %v, want the base's 7", user.Config().QPS)
	}
	content, err := user.KubeConfig()
	check(t, err)
	fromFile, err := clientcmd.RESTConfigFromKubeConfig(content)
	check(t, err)

	for _, config := range []*rest.Config{user.Config(), fromFile} {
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
	_, err := testenv.Environment(t).AddUser(envtest.User{}, nil)
	wantError(t, err, "needs a name")
	_, err = new(envtest.Environment).AddUser(envtest.User{Name: "ada"}, nil)
	wantError(t, err, "running")
}

func TestRestartedServersKeepTheirAddressCredentialsAndData(t *testing.T) {
	t.Parallel()
	env := &envtest.Environment{}
	env.ControlPlane.Etcd = &envtest.Etcd{DataDir: t.TempDir()}
	client := start(t, env)
	accounts := client.CoreV1().ServiceAccounts("default")
	account, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
	check(t, err)
	token, err := accounts.CreateToken(t.Context(), "kept", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	watch, err := accounts.Watch(t.Context(), metav1.ListOptions{}) // must not hold up the stop
	check(t, err)
	defer watch.Stop()

	plane := &env.ControlPlane
	check(t, plane.APIServer.Stop())
	if _, err := accounts.Get(t.Context(), "kept", metav1.GetOptions{}); err == nil {
		t.Fatal("the stopped server answers")
	}
	check(t, plane.Etcd.Stop())
	check(t, plane.Etcd.Start())
	check(t, plane.APIServer.Start())

	again, err := accounts.Get(t.Context(), "kept", metav1.GetOptions{})
	check(t, err)
	if diff := cmp.Diff(account, again); diff != "" {
		t.Error(diff)
	}
	bearer := rest.AnonymousClientConfig(env.Config)
	bearer.BearerToken = token.Status.Token
	_, err = clientFor(t, bearer).AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	check(t, err)
}

func TestCompactingEtcdExpiresOldVersions(t *testing.T) {
	t.Parallel()
	env := &envtest.Environment{}
	env.ControlPlane.GetAPIServer().Configure().Set("watch-cache", "false")
	maps := start(t, env).CoreV1().ConfigMaps("default")
	var versions []string
	for range 2 {
		created, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c-"}}, metav1.CreateOptions{})
		check(t, err)
		versions = append(versions, created.ResourceVersion)
	}
	old := metav1.ListOptions{ResourceVersion: versions[0], ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	_, err := maps.List(t.Context(), old)
	check(t, err)

	response, err := http.Post(env.ControlPlane.Etcd.URL.JoinPath("v3/kv/compaction").String(), "application/json",
		strings.NewReader(fmt.Sprintf(`{"revision": %s, "physical": true}`, versions[1])))
	check(t, err)
	check(t, response.Body.Close())
	if _, err := maps.List(t.Context(), old); !apierrors.IsResourceExpired(err) {
		t.Errorf("after the compaction (%s), got %v, want Expired", response.Status, err)
	}
}

func TestClusterHasItsOwnCredentialsTakesFlagsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	env := &envtest.Environment{}
	server := env.ControlPlane.GetAPIServer()
	server.Configure().Append("runtime-config", "batch/v1=false")
	server.Args = []string{"--audit-log-path={{ .CertDir }}/audit.log", "--anonymous-auth", "--audit-policy-file",
		writeFile(t, t.TempDir(), "policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]")}
	client := start(t, env)

	if _, err := client.BatchV1().Jobs("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("listing a disabled API gave %v, want NotFound", err)
	}
	if log, err := os.ReadFile(server.CertDir + "/audit.log"); len(log) == 0 {
		t.Errorf("the audit log is empty: %v", err)
	}
	stranger := testenv.Config(t)
	stranger.Host, stranger.CAData = env.Config.Host, env.Config.CAData
	if _, err := clientFor(t, stranger).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("another cluster's administrator got %v, want Unauthorized", err)
	}
	_, err := env.Start()
	wantError(t, err, "already started")

	check(t, env.Stop())
	wantReleased(t, env)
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

func TestEtcdRefusesDataOfAnotherFormat(t *testing.T) {
	testenv.SkipIfShort(t)
	etcd := &envtest.Etcd{DataDir: t.TempDir()}
	mark := writeFile(t, etcd.DataDir, "vane-format", "2\n")
	wantError(t, etcd.Start(), etcd.DataDir, `format "2"`)
	_, err := os.Stat(mark)
	check(t, err)
}

func TestEtcdRefusesAnAddressInUse(t *testing.T) {
	taken := testenv.Environment(t).ControlPlane.Etcd.URL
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

	config, err := clientcmd.RESTConfigFromKubeConfig(env.KubeConfig)
	check(t, err)
	if config.Host != shared.Host {
		t.Fatalf("joined %s, want %s", config.Host, shared.Host)
	}
	_, err = clientFor(t, config).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	check(t, err)
}
