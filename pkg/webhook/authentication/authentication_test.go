package authentication_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/webhook/authentication"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type pathKey struct{}

// hook knows one token, and names its user after the path that was called.
var hook = &authentication.Webhook{
	WithContextFunc: func(ctx context.Context, r *http.Request) context.Context {
		return context.WithValue(ctx, pathKey{}, r.URL.Path)
	},
	Handler: authentication.HandlerFunc(func(ctx context.Context, req authentication.Request) authentication.Response {
		if req.Spec.Token != "sesame" {
			return authentication.Unauthenticated("unknown token", authenticationv1.UserInfo{})
		}
		return authentication.Authenticated("", authenticationv1.UserInfo{Username: "user" + ctx.Value(pathKey{}).(string)})
	}),
}

func TestAPIServerBelievesTheWebhook(t *testing.T) {
	server := httptest.NewTLSServer(hook)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "webhook")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"hook": {Server: server.URL + "/ada", CertificateAuthorityData: pki.EncodeCerts(server.Certificate())}},
		Contexts:       map[string]*clientcmdapi.Context{"hook": {Cluster: "hook"}},
		CurrentContext: "hook",
	}, kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	testenv.SkipIfShort(t)
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 4 * time.Minute}
	env.ControlPlane.GetAPIServer().Configure().Set("authentication-token-webhook-config-file", kubeconfig)
	admin, err := env.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := env.Stop(); err != nil {
			t.Error(err)
		}
	}()

	whoAmI := func(token string) (*authenticationv1.SelfSubjectReview, error) {
		config := rest.AnonymousClientConfig(admin)
		config.BearerToken = token
		return authenticationclient.NewForConfigOrDie(config).SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	}
	if me, err := whoAmI("sesame"); err != nil || me.Status.UserInfo.Username != "user/ada" {
		t.Errorf("got %+v, %v", me, err)
	}
	if _, err := whoAmI("guess"); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v", err)
	}
}

func TestBadRequestsAuthenticateNobody(t *testing.T) {
	for body, want := range map[string]string{
		"":                           "empty",
		"{":                          "malformed",
		"{}":                         "token is empty",
		strings.Repeat(" ", 8<<20+1): "larger than the limit",
	} {
		req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		req.Header.Set("Content-Type", "application/json")
		recorder := httptest.NewRecorder()
		hook.ServeHTTP(recorder, req)
		var got authenticationv1.TokenReview
		if err := json.Unmarshal(recorder.Body.Bytes(), &got); err != nil || got.Status.Authenticated || !strings.Contains(got.Status.Error, want) {
			t.Errorf("want %q, got %s", want, recorder.Body)
		}
		if got.Kind != "" || got.APIVersion != "" {
			t.Errorf("%s: the refusal claims to be %v", want, got.TypeMeta)
		}
	}
}
