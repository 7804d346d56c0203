// Package filters guards the metrics server with Kubernetes' own access control.
// Set [WithAuthenticationAndAuthorization] as the server's FilterProvider.
package filters

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

// reviewTimeout limits the two reviews of one request together.
const reviewTimeout = 10 * time.Second

// WithAuthenticationAndAuthorization is a FilterProvider that admits a request
// only if the API server knows its bearer token, and RBAC grants that user the
// request's method on its path. A yes is remembered for a minute, a no for ten
// seconds. Use it with SecureServing, since tokens are secrets.
//
// The operator needs to create tokenreviews.authentication.k8s.io and
// subjectaccessreviews.authorization.k8s.io. A scraper needs the verb "get" on
// the non-resource URL "/metrics".
func WithAuthenticationAndAuthorization(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	reviews, err := newReviewer(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the clients for access reviews: %w", err)
	}
	return func(log logr.Logger, handler http.Handler) (http.Handler, error) {
		return &guard{reviews: reviews, log: log, next: handler}, nil
	}, nil
}

type guard struct {
	reviews *reviewer
	log     logr.Logger
	next    http.Handler
}

func (g *guard) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	status, refusal := g.judge(req)
	if status == http.StatusOK {
		g.next.ServeHTTP(w, req)
		return
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, refusal, status)
}

// judge gives the cause of a failed review to the log, and not to the caller.
func (g *guard) judge(req *http.Request) (status int, refusal string) {
	token := bearerToken(req.Header.Get("Authorization"))
	if token == "" {
		return http.StatusUnauthorized, "Unauthorized"
	}
	ctx, cancel := context.WithTimeout(req.Context(), reviewTimeout)
	defer cancel()

	user, err := g.reviews.authenticate(ctx, token)
	if err != nil {
		g.log.Error(err, "Could not review a token; the operator needs to create tokenreviews.authentication.k8s.io")
		return http.StatusInternalServerError, "Authentication failed"
	}
	if user == nil {
		return http.StatusUnauthorized, "Unauthorized"
	}
	allowed, err := g.reviews.authorize(ctx, user, strings.ToLower(req.Method), req.URL.Path)
	if err != nil {
		g.log.Error(err, "Could not review access; the operator needs to create subjectaccessreviews.authorization.k8s.io", "user", user.Username)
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
