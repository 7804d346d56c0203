package envtest_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

// tokenAuthn knows one user, and notes the calls that it gets.
type tokenAuthn struct{ calls string }

func (a *tokenAuthn) Configure(dir string, args *envtest.Arguments) error {
	a.calls += "configure "
	file := filepath.Join(dir, "tokens.csv")
	args.Set("token-auth-file", file)
	return os.WriteFile(file, []byte("secret,by-token,1,system:masters\n"), 0o600)
}

func (a *tokenAuthn) AddUser(_ envtest.User, base *rest.Config) (*rest.Config, error) {
	config := rest.CopyConfig(base)
	config.BearerToken = "secret"
	return config, nil
}

func (a *tokenAuthn) Start() error { a.calls += "start "; return nil }
func (a *tokenAuthn) Stop() error  { a.calls += "stop"; return nil }

func wantUser(t *testing.T, config *rest.Config, name string) {
	t.Helper()
	review, err := clientFor(t, config).AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	check(t, err)
	if got := review.Status.UserInfo.Username; got != name {
		t.Errorf("the server sees %q, want %q", got, name)
	}
}

func reservePort(t *testing.T) *controlplane.Port {
	port, err := controlplane.ReservePort(controlplane.Loopback)
	check(t, err)
	t.Cleanup(func() { runtime.KeepAlive(port) })
	return port
}

// A server takes seconds to start, so this one cluster has every setting, and is started three times.
func TestLifeOfAClusterWithItsOwnSettings(t *testing.T) {
	t.Parallel()
	authority, err := pki.NewCA("the user's own", pki.ValidFor(time.Hour))
	check(t, err)
	var log strings.Builder
	env := &envtest.Environment{}
	env.ControlPlane.Etcd = &envtest.Etcd{DataDir: t.TempDir()}
	server := env.ControlPlane.GetAPIServer()
	server.Err = &log
	server.Configure().Append("runtime-config", "batch/v1=false").Set("watch-cache", "false").
		Set("client-ca-file", writeFile(t, t.TempDir(), "ca.crt", string(authority.CertPEM)))
	server.Args = []string{"--audit-log-path={{ .CertDir }}/audit.log", "--anonymous-auth", "--audit-policy-file",
		writeFile(t, t.TempDir(), "policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]")}
	first, second := reservePort(t), reservePort(t)
	askForPort(server, first.Number)
	start(t, env)
	wantServingAt(t, &env.ControlPlane, first.Number)
	_, err = env.Start()
	wantError(t, err, "already started")

	t.Run("its flags apply", func(t *testing.T) { flagsApply(t, env) })
	t.Run("it knows its own users and those of the given CA", func(t *testing.T) { knowsOnlyItsUsers(t, env, authority) })
	t.Run("compacting etcd expires old versions", func(t *testing.T) { compactionExpiresVersions(t, env) })
	t.Run("restarted servers keep their address, credentials and data", func(t *testing.T) { restartKeepsAll(t, env) })
	check(t, env.Stop())
	if !strings.Contains(log.String(), "Serving securely on "+server.HostPort()) {
		t.Errorf("Err got only:\n%s", &log)
	}

	t.Run("it starts again with other authentication, and leaves nothing", func(t *testing.T) {
		authn := &tokenAuthn{}
		server.Authn, env.ControlPlane.Etcd.DataDir = authn, ""
		server.Port = second.String()
		early, err := env.AddUser(envtest.User{Name: "by-token"}, nil)
		check(t, err)
		start(t, env)
		wantServingAt(t, &env.ControlPlane, second.Number)
		wantUser(t, env.Config, "by-token")
		wantUser(t, early.Config(), "by-token")
		check(t, env.Stop())
		if authn.calls != "configure start stop" {
			t.Errorf("the calls were %q", authn.calls)
		}
		wantReleased(t, env)
	})
}

func flagsApply(t *testing.T, env *envtest.Environment) {
	if _, err := clientFor(t, env.Config).BatchV1().Jobs("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("listing a disabled API gave %v, want NotFound", err)
	}
	if log, err := os.ReadFile(env.ControlPlane.APIServer.CertDir + "/audit.log"); len(log) == 0 {
		t.Errorf("the audit log is empty: %v", err)
	}
}

func knowsOnlyItsUsers(t *testing.T, env *envtest.Environment, authority *pki.CA) {
	wantUser(t, env.Config, "admin")
	pair, err := authority.IssueClient("by-own-ca", nil, pki.ValidFor(time.Hour))
	check(t, err)
	outsider := rest.AnonymousClientConfig(env.Config)
	outsider.CertData, outsider.KeyData = pair.CertPEM, pair.KeyPEM
	wantUser(t, outsider, "by-own-ca")

	stranger := testenv.Config(t)
	stranger.Host, stranger.CAData = env.Config.Host, env.Config.CAData
	if _, err := clientFor(t, stranger).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("another cluster's administrator got %v, want Unauthorized", err)
	}
}

func compactionExpiresVersions(t *testing.T, env *envtest.Environment) {
	maps := clientFor(t, env.Config).CoreV1().ConfigMaps("default")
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

func restartKeepsAll(t *testing.T, env *envtest.Environment) {
	accounts := clientFor(t, env.Config).CoreV1().ServiceAccounts("default")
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
