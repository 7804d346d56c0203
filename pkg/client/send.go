package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/redact"
)

// send performs a request. The server's refusals come back as *apierrors.StatusError,
// which is wrapped only if the kind has been removed.
func (c *client) send(ctx context.Context, verb string, r resource, req *rest.Request) (resp hooks.Response) {
	result := doTraced(ctx, verb, r, req).StatusCode(&resp.Code)
	resp.Body, _ = result.Raw()
	resp.Err = r.explainNotFound(ctx, result.Error())
	return resp
}

// explainNotFound tells a missing object from a kind that was removed after its
// discovery. The server answers 404 to both, but names only the first.
func (r resource) explainNotFound(ctx context.Context, err error) error {
	var refusal *apierrors.StatusError
	if !apierrors.IsNotFound(err) || !errors.As(err, &refusal) {
		return err
	}
	details := refusal.ErrStatus.Details
	named := details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err)
	if named || !r.isRemoved(ctx) {
		return err
	}
	// It stays NotFound: the objects went with their kind, and a finalizer may be waiting for that.
	return fmt.Errorf("%w: %w", err, &meta.NoKindMatchError{GroupKind: r.kind.GroupKind(), SearchedVersions: []string{r.kind.Version}})
}

// isRemoved reports whether the server's discovery says that it lacks r. It doesn't reset
// the mapper to find out, whose other users would then fail while the server is in trouble.
func (r resource) isRemoved(ctx context.Context) bool {
	body, err := r.endpoint.Get().SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	var served metav1.APIResourceList
	if err != nil || json.Unmarshal(body, &served) != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(s metav1.APIResource) bool { return s.Name == r.mapping.Resource.Resource })
}

const tracerName = "github.com/vane/vane/pkg/client"

// doTraced performs a request, as a child of ctx's span if that is recording.
func doTraced(ctx context.Context, verb string, r resource, req *rest.Request) rest.Result {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return req.Do(ctx)
	}
	ctx, span := parent.TracerProvider().Tracer(tracerName).Start(ctx, verb+" "+r.kind.Kind,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("url.path", req.URL().Path)))
	defer span.End()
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
