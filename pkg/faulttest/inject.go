package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// conflictAnnotation is set and removed again, to give an object a new version.
const conflictAnnotation = "faulttest.vane.dev/rival"

var errLost = errors.New("faulttest: the connection was lost before the response came")

// injects reports whether the run's fault is of this type and due. If so, the caller must
// inject it: it is true only once. words describe the write or call.
func (r *run) injects(what faultType, due bool, words string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fault.what != what || !due || r.injectedAt != "" {
		return false
	}
	r.injectedAt = words
	r.held = r.fault.staysDown()
	return true
}

func (r *run) injected() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.injectedAt != ""
}

// injectBefore returns the response to a write that is not to reach the server, or nil.
func (r *run) injectBefore(ctx context.Context, w *write, req *http.Request) *http.Response {
	due, words := r.fault.point == w.next, r.describe(w.apiCall)
	if r.fault.target != "" {
		// It doesn't show yet whether the write changes anything.
		due = w.target == r.fault.target && w.next.action == r.fault.action && w.next.nth >= r.fault.nth
	}
	switch {
	case w.operator == nil:
	case w.conditional && r.injects(conflict, due, words):
		r.timeline.add(byFault, "someone else edits %s %s", r.server.kind(w.resource).name, quoteName(w.ref, r.namespace))
		r.editAsOtherWriter(ctx, w.ref)
	case r.injects(throttled, due, words):
		return r.refuse(w, req, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	case r.injects(internal, due, words):
		return r.refuse(w, req, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	}
	return nil
}

// editAsOtherWriter makes a real conflict. An operator may rightly drop a write that gets one,
// since the other's edit will wake it, so a made-up one would raise false alarms.
func (r *run) editAsOtherWriter(ctx context.Context, obj ref) {
	for _, value := range []string{`"true"`, "null"} {
		edit := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, conflictAnnotation, value)
		// If this fails, the object is gone or guarded, and the write meets what it would have.
		_, _ = r.server.resource(obj.resource, obj.namespace).Patch(ctx, obj.name, types.MergePatchType, edit, metav1.PatchOptions{})
	}
}

// refuse sends no Retry-After, with which client-go would hide the error from the operator.
func (r *run) refuse(w *write, req *http.Request, code int32, reason metav1.StatusReason) *http.Response {
	r.timeline.add(byFault, "%s is refused with %d %s", r.describe(w.apiCall), code, http.StatusText(int(code)))
	resp := &http.Response{StatusCode: int(code), Request: req, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	setBody(resp, encodeFailure(code, reason))
	return resp
}

// injectAfter returns the error that stands in for the response to a write or call, or nil.
func (r *run) injectAfter(op *instance, at point, words string) error {
	switch due := r.fault.point == at; {
	case r.injects(crash, due, words):
		r.timeline.add(byFault, "the operator crashes")
		op.kill()
		return errCrashed
	case r.injects(lost, due, words):
		r.timeline.add(byFault, "the response to that is lost")
		return errLost
	}
	return nil
}

func encodeFailure(code int32, reason metav1.StatusReason) []byte {
	// A Status always encodes.
	body, _ := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "faulttest: " + http.StatusText(int(code)),
	})
	return body
}
