package envtest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/pki"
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

func TestEnvironmentStartsAgainWithOtherAuthentication(t *testing.T) {
	t.Parallel()
	valid := pki.ValidFor(time.Hour)
	authority, err := pki.NewCA("the user's own", valid)
	check(t, err)
	pair, err := authority.IssueClient("by-own-ca", nil, valid)
	check(t, err)
	var log strings.Builder
	env := &envtest.Environment{}
	server := env.ControlPlane.GetAPIServer()
	server.Err = &log
	server.Configure().Set("client-ca-file", writeFile(t, t.TempDir(), "ca.crt", string(authority.CertPEM)))

	start(t, env)
	wantUser(t, env.Config, "admin")
	outsider := rest.AnonymousClientConfig(env.Config)
	outsider.CertData, outsider.KeyData = pair.CertPEM, pair.KeyPEM
	wantUser(t, outsider, "by-own-ca")
	check(t, env.Stop())
	if !strings.Contains(log.String(), "Serving securely on "+server.HostPort()) {
		t.Errorf("Err got only:\n%s", &log)
	}

	authn := &tokenAuthn{}
	server.Authn = authn
	start(t, env)
	wantUser(t, env.Config, "by-token")
	check(t, env.Stop())
	if authn.calls != "configure start stop" {
		t.Errorf("the calls were %q", authn.calls)
	}
}
