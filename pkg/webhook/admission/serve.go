package admission

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/vane/vane/internal/webhook/review"
	"github.com/vane/vane/pkg/webhook/internal/requestmetrics"
)

// limits let every byte of the content be escaped, which takes six.
var limits = review.Limits{Body: 64 << 20, Content: review.MaxContent}

const reviewKind = "AdmissionReview"

// ServeHTTP answers an AdmissionReview of version v1 or v1beta1, in the same version.
// A request that it can't read gets a rejection that says why, and names no version.
func (wh *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The two versions have the same fields.
	var in admissionv1.AdmissionReview
	err := review.Read(w, r, limits, &in)
	if err == nil {
		err = checkReview(&in)
	}

	var response Response
	out := admissionv1.AdmissionReview{Response: &response.AdmissionResponse}
	if err != nil {
		wh.logger(nil).Error(err, "Refused a request")
		response = Errored(review.Status(err), err)
	} else {
		ctx := r.Context()
		if wh.WithContextFunc != nil {
			ctx = wh.WithContextFunc(ctx, r)
		}
		response = wh.Handle(ctx, Request{AdmissionRequest: *in.Request})
		out.Kind, out.APIVersion = reviewKind, cmp.Or(in.APIVersion, admissionv1.SchemeGroupVersion.String())
	}

	if err := review.Write(w, &out); err != nil {
		wh.logger(nil).Error(err, "Could not answer", "requestID", response.UID)
	}
}

func checkReview(in *admissionv1.AdmissionReview) error {
	if in.Kind != "" && in.Kind != reviewKind {
		return fmt.Errorf("the body is a %s, expected an %s", in.Kind, reviewKind)
	}
	switch in.APIVersion {
	case "", "admission.k8s.io/v1", "admission.k8s.io/v1beta1":
	default:
		return fmt.Errorf("apiVersion is %q, expected admission.k8s.io/v1 or v1beta1", in.APIVersion)
	}
	if in.Request == nil {
		return errors.New("the AdmissionReview has no request")
	}
	return cmp.Or(review.CheckObject(in.Request.Object.Raw), review.CheckObject(in.Request.OldObject.Raw))
}

// StandaloneOptions configure StandaloneWebhook.
type StandaloneOptions struct {
	// Logger defaults to the global logger.
	Logger logr.Logger

	// MetricsPath labels the webhook's metrics. Without it there are none.
	MetricsPath string
}

// StandaloneWebhook prepares hook for an HTTP server of your own, which must provide the TLS.
func StandaloneWebhook(hook *Webhook, opts StandaloneOptions) (http.Handler, error) {
	if hook == nil || hook.Handler == nil {
		return nil, errors.New("the webhook has no Handler")
	}
	hook.base = opts.Logger
	if opts.MetricsPath == "" {
		return hook, nil
	}
	return requestmetrics.Instrument(opts.MetricsPath, hook), nil
}
