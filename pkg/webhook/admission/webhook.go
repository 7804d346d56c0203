// Package admission validates and changes objects on their way into the API server.
//
// Most operators implement a Validator or a Defaulter for their Go type, and pass it to
// the webhook builder. A Handler gets the raw Request instead; wrap it in a Webhook to
// register it on a server.
package admission

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/webhook/review"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/webhook/admission/metrics"
)

// Handler judges admission requests. It is called concurrently.
type Handler interface {
	// Handle answers one request. The context ends when the API server stops waiting.
	Handle(context.Context, Request) Response
}

// HandlerFunc is a Handler made of a function.
type HandlerFunc func(context.Context, Request) Response

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, req Request) Response { return f(ctx, req) }

// Webhook serves a Handler over HTTP. Don't change it once it is serving.
type Webhook struct {
	Handler Handler

	// RecoverPanic, true by default, turns a panic of Handler into a rejection.
	RecoverPanic *bool

	// WithContextFunc derives the handler's context, for example to pass on a header.
	WithContextFunc func(context.Context, *http.Request) context.Context

	// LogConstructor makes the logger in the handler's context, and defaults to
	// DefaultLogConstructor. Its req is nil for a request that couldn't be read.
	LogConstructor func(base logr.Logger, req *Request) logr.Logger

	base logr.Logger // set by StandaloneWebhook
}

// WithRecoverPanic sets RecoverPanic and returns wh.
func (wh *Webhook) WithRecoverPanic(recoverPanic bool) *Webhook {
	wh.RecoverPanic = &recoverPanic
	return wh
}

// Handle calls the handler with a logger and req in its context, and completes its response.
func (wh *Webhook) Handle(ctx context.Context, req Request) Response {
	logger := wh.logger(&req)
	response := wh.call(NewContextWithRequest(log.IntoContext(ctx, logger), req), req)
	if err := response.Complete(req); err != nil {
		logger.Error(err, "The handler's response is invalid")
		response = Errored(http.StatusInternalServerError, err)
		response.UID = req.UID
	}
	return response
}

func (wh *Webhook) call(ctx context.Context, req Request) (response Response) {
	if wh.Handler == nil {
		return Errored(http.StatusInternalServerError, errors.New("the webhook has no Handler"))
	}
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		metrics.WebhookPanics.WithLabelValues().Inc()
		if wh.RecoverPanic != nil && !*wh.RecoverPanic {
			panic(cause)
		}
		response = Errored(http.StatusInternalServerError, review.Recovered(ctx, cause))
	}()
	return wh.Handler.Handle(ctx, req)
}

func (wh *Webhook) logger(req *Request) logr.Logger {
	base := wh.base
	if base.IsZero() {
		base = log.Log.WithName("admission")
	}
	if wh.LogConstructor != nil {
		return wh.LogConstructor(base, req)
	}
	return DefaultLogConstructor(base, req)
}

// DefaultLogConstructor adds the request's object, resource, user and ID to base.
func DefaultLogConstructor(base logr.Logger, req *Request) logr.Logger {
	if req == nil {
		return base
	}
	return base.WithValues(
		"object", klog.KRef(req.Namespace, req.Name), "namespace", req.Namespace, "name", req.Name,
		"resource", req.Resource, "user", req.UserInfo.Username, "requestID", req.UID)
}

// Request is what the API server asks: who wants to do what to which object.
type Request struct {
	admissionv1.AdmissionRequest
}

type requestKey struct{}

// NewContextWithRequest returns a context that carries req. A Webhook does this for
// its handler; call it in a test of a Defaulter or Validator.
func NewContextWithRequest(ctx context.Context, req Request) context.Context {
	return context.WithValue(ctx, requestKey{}, req)
}

// RequestFromContext returns the request that is being handled.
func RequestFromContext(ctx context.Context) (Request, error) {
	req, ok := ctx.Value(requestKey{}).(Request)
	if !ok {
		return Request{}, errors.New("admission.Request not found in context")
	}
	return req, nil
}
