package filters_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/metrics/filters"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

// newToken returns the token of a new service account. A scraper may get
// /metrics through one of its groups.
func newToken(t *testing.T, scraper bool) string {
	t.Helper()
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	ctx, ns := t.Context(), testenv.Namespace(t)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "prometheus"}}
	must(t, c.Create(ctx, account))
	if scraper {
		group := "system:serviceaccounts:" + ns
		must(t, c.Create(ctx, &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: ns},
			Rules:      []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}},
		}))
		must(t, c.Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: ns},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: ns},
			Subjects:   []rbacv1.Subject{{Kind: "Group", Name: group}},
		}))
		testenv.Eventually(t, "the grant is in force", func() bool {
			review := &authzv1.SubjectAccessReview{Spec: authzv1.SubjectAccessReviewSpec{
				Groups: []string{group}, NonResourceAttributes: &authzv1.NonResourceAttributes{Verb: "get", Path: "/metrics"},
			}}
			must(t, c.Create(ctx, review))
			return review.Status.Allowed
		})
	}
	var request authnv1.TokenRequest
	must(t, c.SubResource("token").Create(ctx, account, &request))
	return request.Status.Token
}

type counting struct {
	http.RoundTripper
	requests int
	fault    *fault // if set, of every other request, beginning with the first
}

// fault is an error of the connection, or else an HTTP status.
type fault struct {
	err    error
	status int
}

func (c *counting) RoundTrip(req *http.Request) (*http.Response, error) {
	c.requests++
	if c.fault != nil && c.requests%2 == 1 {
		if c.fault.err != nil {
			return nil, c.fault.err
		}
		return &http.Response{StatusCode: c.fault.status, Body: http.NoBody}, nil
	}
	return c.RoundTripper.RoundTrip(req)
}

func guarded(t *testing.T, config *rest.Config, log logr.Logger) (http.Handler, *counting) {
	t.Helper()
	transport, err := rest.TransportFor(config)
	must(t, err)
	reviews := &counting{RoundTripper: transport}
	filter, err := filters.WithAuthenticationAndAuthorization(config, &http.Client{Transport: reviews})
	must(t, err)
	handler, err := filter(log, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "numbers") }))
	must(t, err)
	return handler, reviews
}

func wantStatus(t *testing.T, handler http.Handler, method, path, token string, want int) {
	t.Helper()
	req, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	handler.ServeHTTP(w, req)
	if w.Code != want || strings.Contains(w.Body.String(), "numbers") != (want == http.StatusOK) {
		t.Errorf("%s %s: got %d %q, want %d", method, path, w.Code, w.Body, want)
	}
}

func TestOnlyWhatRBACGrantsPassesAndAnswersAreRemembered(t *testing.T) {
	scraper, stranger := newToken(t, true), newToken(t, false)
	handler, reviews := guarded(t, testenv.Config(t), logr.Discard())
	for range 2 {
		wantStatus(t, handler, http.MethodGet, "/metrics", scraper, http.StatusOK)
	}
	if reviews.requests != 2 {
		t.Errorf("two scrapes made %d reviews, want one of each kind", reviews.requests)
	}
	wantStatus(t, handler, http.MethodPost, "/metrics", scraper, http.StatusForbidden)
	wantStatus(t, handler, http.MethodGet, "/debug/pprof/", scraper, http.StatusForbidden)
	for range 2 {
		wantStatus(t, handler, http.MethodGet, "/metrics", stranger, http.StatusForbidden)
		wantStatus(t, handler, http.MethodGet, "/metrics", "not-a-token", http.StatusUnauthorized)
		wantStatus(t, handler, http.MethodGet, "/metrics", "", http.StatusUnauthorized)
	}
}

func TestAReviewThatFailsOnceIsRepeated(t *testing.T) {
	token := newToken(t, true)
	for name, fault := range map[string]*fault{
		"reset":          {err: syscall.ECONNRESET},
		"internal error": {status: http.StatusInternalServerError},
		"timeout":        {status: http.StatusGatewayTimeout},
		"throttled":      {status: http.StatusTooManyRequests},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			handler, reviews := guarded(t, testenv.Config(t), logr.Discard())
			reviews.fault = fault
			wantStatus(t, handler, http.MethodGet, "/metrics", token, http.StatusOK)
		})
	}
}

func TestOperatorThatMayNotReviewAdmitsNobodyAndLogsWhy(t *testing.T) {
	var logged string
	token := newToken(t, true)
	handler, reviews := guarded(t, testenv.User(t, "operator"), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	for range 2 {
		wantStatus(t, handler, http.MethodGet, "/metrics", token, http.StatusInternalServerError)
	}
	if reviews.requests != 2 || !strings.Contains(logged, "tokenreviews") || strings.Contains(logged, token) {
		t.Errorf("%d reviews, want 2 since failures are not remembered; logged %s", reviews.requests, logged)
	}
}
