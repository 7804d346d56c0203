package client

import (
	"context"
	"net/http"
)

// attempts follows one write through client-go, which sends it again after a 5xx with
// Retry-After, and tells only how the last attempt ended.
type attempts struct {
	failed   bool // the server has answered 5xx
	repeated bool // and the request was sent again
}

type attemptsKey struct{}

func (a *attempts) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, attemptsKey{}, a)
}

// notingAttempts returns a copy of c that keeps the attempts in a request's context current.
func notingAttempts(c *http.Client) *http.Client {
	noting := *c
	if noting.Transport == nil {
		noting.Transport = http.DefaultTransport
	}
	noting.Transport = attemptTransport{noting.Transport}
	return &noting
}

type attemptTransport struct{ next http.RoundTripper }

func (t attemptTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t attemptTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	a, ok := req.Context().Value(attemptsKey{}).(*attempts)
	if !ok {
		return t.next.RoundTrip(req)
	}
	a.repeated = a.failed
	resp, err := t.next.RoundTrip(req)
	a.failed = a.failed || err == nil && resp.StatusCode >= http.StatusInternalServerError
	return resp, err
}
