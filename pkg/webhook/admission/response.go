package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/encoding/jsonedit"
)

// Response is a handler's verdict and, from a mutating webhook, its changes.
type Response struct {
	// Patches change the object. If there are any, Complete encodes them over Patch.
	Patches []jsonpatch.JsonPatchOperation

	admissionv1.AdmissionResponse
}

// Allowed admits a request unchanged.
func Allowed(message string) Response { return ValidationResponse(true, message) }

// Denied rejects a request as Forbidden. The user sees message.
func Denied(message string) Response { return ValidationResponse(false, message) }

// ValidationResponse is Allowed or Denied.
func ValidationResponse(allowed bool, message string) Response {
	var r Response
	r.Allowed = allowed
	r.Result = &metav1.Status{Code: http.StatusOK, Message: message}
	if !allowed {
		r.Result.Code, r.Result.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
	}
	return r
}

// Errored rejects a request that couldn't be judged, with an HTTP status code.
func Errored(code int32, err error) Response {
	var r Response
	r.Result = &metav1.Status{Code: code, Message: err.Error()}
	return r
}

// Patched admits a request with changes.
func Patched(message string, patches ...jsonpatch.JsonPatchOperation) Response {
	r := Allowed(message)
	r.Patches = patches
	return r
}

// PatchResponseFromRaw admits a request with the patch that turns the JSON document
// original, usually req.Object.Raw, into current. Whatever current lacks is removed,
// also fields that were lost in a Go type; a Defaulter has no such risk.
func PatchResponseFromRaw(original, current []byte) Response {
	patches, err := jsonedit.Diff(original, current)
	if err != nil {
		return Errored(http.StatusInternalServerError, fmt.Errorf("can't make a patch: %w", err))
	}
	r := Response{Patches: patches}
	r.Allowed = true
	if len(patches) > 0 {
		r.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return r
}

// rejected turns the error of a Defaulter or Validator into a response. An API status,
// such as apierrors.NewInvalid makes, reaches the user as it is.
func rejected(err error) Response {
	var withStatus apierrors.APIStatus
	if !errors.As(err, &withStatus) {
		return Denied(err.Error())
	}
	var r Response
	r.Result = new(withStatus.Status())
	return r
}

// WithWarnings returns r with more warnings for the user.
func (r Response) WithWarnings(warnings ...string) Response {
	r.Warnings = append(slices.Clip(r.Warnings), warnings...)
	return r
}

// Complete makes r a valid answer to req: it sets the UID and a missing status code,
// and encodes Patches.
func (r *Response) Complete(req Request) error {
	r.UID = req.UID
	// A copy, since a handler may return the same response to concurrent requests.
	var result metav1.Status
	if r.Result != nil {
		result = *r.Result
	}
	if result.Code == 0 {
		result.Code = http.StatusOK
	}
	r.Result = &result

	if len(r.Patches) > 0 {
		patch, err := json.Marshal(r.Patches)
		if err != nil {
			return fmt.Errorf("encoding the patch: %w", err)
		}
		r.Patch, r.PatchType = patch, nil
	}
	// The API server refuses either of the two fields without the other.
	switch {
	case len(r.Patch) == 0:
		r.PatchType = nil
	case r.PatchType == nil:
		r.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return nil
}
