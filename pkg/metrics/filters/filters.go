// Package filters guards the metrics server with Kubernetes' own access control.
// Set [WithAuthenticationAndAuthorization] as the server's FilterProvider.
package filters

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	authnclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authzclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/backoff"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

// reviewTimeout limits the two reviews of one request together.
const reviewTimeout = 10 * time.Second

// retryDelay leaves room for five attempts within reviewTimeout.
var retryDelay = backoff.Doubling{First: 500 * time.Millisecond, Limit: 4 * time.Second}

// WithAuthenticationAndAuthorization is a FilterProvider that admits a request
// only if the API server knows its bearer token, and RBAC grants that user the
// request's method on its path. A yes is remembered for a minute, a no for ten
// seconds. Use it with SecureServing, since tokens are secrets.
//
// The operator needs to create tokenreviews.authentication.k8s.io and
// subjectaccessreviews.authorization.k8s.io. A scraper needs the verb "get" on
// the non-resource URL "/metrics".
//
// A request without a good token gets 401, one without the permission 403, and one whose review
// fails 500.
func WithAuthenticationAndAuthorization(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	reviews, err := newReviewer(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the clients for access reviews: %w", err)
	}
	return func(log logr.Logger, handler http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			status, refusal := reviews.decide(req, log)
			if status == http.StatusOK {
				handler.ServeHTTP(w, req)
				return
			}
			if status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			http.Error(w, refusal, status)
		}), nil
	}, nil
}

// decide gives the cause of a failed review to the log, and not to the caller.
func (r *reviewer) decide(req *http.Request, log logr.Logger) (status int, refusal string) {
	token := bearerToken(req.Header.Get("Authorization"))
	if token == "" {
		return http.StatusUnauthorized, "Unauthorized"
	}
	ctx, cancel := context.WithTimeout(req.Context(), reviewTimeout)
	defer cancel()

	user, err := r.authenticate(ctx, token)
	if err != nil {
		log.Error(err, "Could not review a token; the operator needs to create tokenreviews.authentication.k8s.io")
		return http.StatusInternalServerError, "Authentication failed"
	}
	if user == nil {
		return http.StatusUnauthorized, "Unauthorized"
	}
	allowed, err := r.authorize(ctx, user, strings.ToLower(req.Method), req.URL.Path)
	if err != nil {
		log.Error(err, "Could not review access; the operator needs to create subjectaccessreviews.authorization.k8s.io", "user", user.Username)
		return http.StatusInternalServerError, "Authorization for user " + user.Username + " failed"
	}
	if !allowed {
		return http.StatusForbidden, "Authorization denied for user " + user.Username
	}
	return http.StatusOK, ""
}

// bearerToken returns the token of an Authorization header, or "" if it has none.
func bearerToken(header string) string {
	fields := strings.Fields(header)
	if len(fields) != 2 || !strings.EqualFold(fields[0], "Bearer") {
		return ""
	}
	return fields[1]
}

const (
	allowedTTL = time.Minute
	deniedTTL  = 10 * time.Second
	maxAnswers = 1024
)

// reviewer asks the API server who a caller is and what it may do. It remembers
// answers, but not failures, under hashes: no token is kept, and a caller
// cannot choose the size of a key.
type reviewer struct {
	tokens    authnclient.TokenReviewInterface
	access    authzclient.SubjectAccessReviewInterface
	users     *cache.LRUExpireCache // *authnv1.UserInfo, nil for a bad token
	decisions *cache.LRUExpireCache // bool
}

func newReviewer(config *rest.Config, httpClient *http.Client) (*reviewer, error) {
	if config == nil {
		return nil, errors.New("the *rest.Config is nil")
	}
	if httpClient == nil {
		var err error
		if httpClient, err = rest.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	authn, err := authnclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	authz, err := authzclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &reviewer{
		tokens:    authn.TokenReviews(),
		access:    authz.SubjectAccessReviews(),
		users:     cache.NewLRUExpireCache(maxAnswers),
		decisions: cache.NewLRUExpireCache(maxAnswers),
	}, nil
}

// authenticate returns nil for a token that the server does not accept.
func (r *reviewer) authenticate(ctx context.Context, token string) (*authnv1.UserInfo, error) {
	return cached(ctx, r.users, []byte(token), func() (*authnv1.UserInfo, error) {
		review, err := r.tokens.Create(ctx, &authnv1.TokenReview{Spec: authnv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		if err != nil || !review.Status.Authenticated {
			return nil, err
		}
		return review.Status.User.DeepCopy(), nil // A copy, so that the review and its token are let go.
	})
}

func (r *reviewer) authorize(ctx context.Context, user *authnv1.UserInfo, verb, path string) (bool, error) {
	spec := authzv1.SubjectAccessReviewSpec{
		User:                  user.Username,
		UID:                   user.UID,
		Groups:                user.Groups,
		Extra:                 map[string]authzv1.ExtraValue{},
		NonResourceAttributes: &authzv1.NonResourceAttributes{Verb: verb, Path: path},
	}
	for name, values := range user.Extra {
		spec.Extra[name] = authzv1.ExtraValue(values)
	}
	question, err := json.Marshal(spec)
	if err != nil {
		return false, err
	}
	return cached(ctx, r.decisions, question, func() (bool, error) {
		review, err := r.access.Create(ctx, &authzv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

// cached returns a recent answer to question, or asks. The zero answer is a no.
func cached[A comparable](ctx context.Context, answers *cache.LRUExpireCache, question []byte, ask func() (A, error)) (A, error) {
	key := sha256.Sum256(question)
	if known, ok := answers.Get(key); ok {
		return known.(A), nil
	}
	var no A
	answer, err := ask()
	for failures := 0; isTransient(err) && backoff.Sleep(ctx, retryDelay.Delay(failures)); failures++ {
		answer, err = ask()
	}
	switch {
	case err != nil:
		return no, err
	case answer == no:
		answers.Add(key, answer, deniedTTL)
	default:
		answers.Add(key, answer, allowedTTL)
	}
	return answer, nil
}

// isTransient covers what client-go doesn't repeat for a POST. It does when the server sends Retry-After.
func isTransient(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) ||
		utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err)
}
