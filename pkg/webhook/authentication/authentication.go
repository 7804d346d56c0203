// Package authentication answers the TokenReviews of an API server that runs with
// --authentication-token-webhook-config-file.
package authentication

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/vane/vane/internal/webhook/review"
	"github.com/vane/vane/pkg/log"
)

// limits allow for a token that fills the API server's 1 MiB of request headers,
// with every byte escaped in JSON.
var limits = review.Limits{Body: 8 << 20, Content: 2 << 20}

// Request holds the token to check, in Spec.
type Request struct {
	authenticationv1.TokenReview
}

// Response holds the verdict, in Status.
type Response struct {
	authenticationv1.TokenReview
}

// Complete sets the UID of r to that of req.
func (r *Response) Complete(req Request) error {
	r.UID = req.UID
	return nil
}

// Authenticated says that the token is user's.
func Authenticated(reason string, user authenticationv1.UserInfo) Response {
	return ReviewResponse(true, user, reason)
}

// Unauthenticated says that the token is not valid.
func Unauthenticated(reason string, user authenticationv1.UserInfo) Response {
	return ReviewResponse(false, user, reason)
}

// Errored says that the token couldn't be checked.
func Errored(err error) Response {
	return Unauthenticated(err.Error(), authenticationv1.UserInfo{})
}

// ReviewResponse returns a response with every field of the status.
func ReviewResponse(authenticated bool, user authenticationv1.UserInfo, err string, audiences ...string) Response {
	var r Response
	r.Status.Authenticated, r.Status.User = authenticated, user
	r.Status.Error, r.Status.Audiences = err, audiences
	return r
}

// Handler checks tokens. It is called concurrently.
type Handler interface {
	Handle(context.Context, Request) Response
}

// HandlerFunc is a Handler made of a function.
type HandlerFunc func(context.Context, Request) Response

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, req Request) Response { return f(ctx, req) }

// Webhook serves a Handler over HTTP.
type Webhook struct {
	Handler Handler

	// WithContextFunc derives the handler's context, for example to pass on a header.
	WithContextFunc func(context.Context, *http.Request) context.Context
}

// Handle calls the handler and completes its response.
func (wh *Webhook) Handle(ctx context.Context, req Request) Response {
	if wh.Handler == nil {
		return Errored(errors.New("the webhook has no Handler"))
	}
	response := wh.Handler.Handle(ctx, req)
	if err := response.Complete(req); err != nil {
		return Errored(err)
	}
	return response
}

// ServeHTTP answers a TokenReview of version v1 or v1beta1, in the same version.
func (wh *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	logger := log.Log.WithName("authentication")

	var (
		req      Request
		response Response
	)
	if err := review.Read(w, r, limits, &req.TokenReview); err != nil {
		logger.Error(err, "Refused a request")
		response = Errored(err)
	} else if req.Spec.Token == "" {
		response = Errored(errors.New("token is empty"))
	} else {
		ctx := r.Context()
		if wh.WithContextFunc != nil {
			ctx = wh.WithContextFunc(ctx, r)
		}
		response = wh.Handle(ctx, req)
		response.Kind = "TokenReview"
		response.APIVersion = cmp.Or(req.APIVersion, authenticationv1.SchemeGroupVersion.String())
	}

	if err := review.Write(w, &response.TokenReview); err != nil {
		logger.Error(err, "Could not answer")
	}
}
