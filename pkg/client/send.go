package client

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/redact"
)

// send performs a request. The server's refusals come back as *apierrors.StatusError,
// which is wrapped only if the kind has been removed.
func (c *client) send(ctx context.Context, verb string, r resource, req *rest.Request) (resp hooks.Response) {
	result := c.doTraced(ctx, verb, r, req).StatusCode(&resp.Code)
	resp.Body, _ = result.Raw()
	if err := result.Error(); err != nil {
		resp.Err = c.notFounds.explain(ctx, r, req.URL(), err)
	}
	return resp
}

const tracerName = "github.com/vane/vane/pkg/client"

// doTraced performs a request, as a child of ctx's span if that is recording.
func (c *client) doTraced(ctx context.Context, verb string, r resource, req *rest.Request) rest.Result {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return req.Do(ctx)
	}
	ctx, span := parent.TracerProvider().Tracer(tracerName).Start(ctx, verb+" "+r.kind.Kind,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("url.path", req.URL().Path)))
	defer span.End()
	if name := c.cluster.Name(); name != "" {
		span.SetAttributes(attribute.String("vane.cluster", name))
	}
	var code int
	result := req.Do(ctx).StatusCode(&code)
	if code != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", code))
	}
	if err := result.Error(); err != nil {
		span.SetStatus(codes.Error, redact.Error(err))
	}
	return result
}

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
