package admission

import (
	"context"
	"errors"

	admissionv1 "k8s.io/api/admission/v1"
)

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
