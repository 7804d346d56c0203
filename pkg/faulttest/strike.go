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

// rivalAnnotation is set and removed again, to give an object a new version.
const rivalAnnotation = "faulttest.vane.dev/rival"

var errLost = errors.New("faulttest: the connection was lost before the response came")

// strikes reports whether the run's fault is of this type and due at this write. It is
// true only once.
func (t *trial) strikes(what faultType, w *write, at point) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := t.fault.point == at
	if what != crash && what != lost && t.fault.target != "" {
		// These strike before it shows whether the write changes anything.
		due = w.asked == t.fault.target && at.action == t.fault.action && at.nth >= t.fault.nth
	}
	if w.operator == nil || t.fault.what != what || !due || t.struck != "" {
		return false
	}
	t.struck = t.describe(w.request)
	return true
}

func (t *trial) hasStruck() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.struck != ""
}

// strikeBefore returns the response to a write that is not to reach the server, or nil.
func (t *trial) strikeBefore(ctx context.Context, w *write, req *http.Request) *http.Response {
	switch {
	case w.conditional && t.strikes(conflict, w, w.next):
		t.timeline.add(byFault, "someone else edits %s %s", t.server.kind(w.resource).name, quoteName(w.ref, t.namespace))
		t.editAsRival(ctx, w.ref)
	case t.strikes(throttled, w, w.next):
		return t.refuse(w, req, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	case t.strikes(internal, w, w.next):
		return t.refuse(w, req, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	}
	return nil
}

// editAsRival makes a real conflict. An operator may rightly drop a write that gets one,
// since the other's edit will wake it, so a made-up one would raise false alarms.
func (t *trial) editAsRival(ctx context.Context, r ref) {
	for _, value := range []string{`"true"`, "null"} {
		edit := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, rivalAnnotation, value)
		// If this fails, the object is gone or guarded, and the write meets what it would have.
		_, _ = t.server.resource(r.resource, r.namespace).Patch(ctx, r.name, types.MergePatchType, edit, metav1.PatchOptions{})
	}
}

// refuse sends no Retry-After, with which client-go would hide the error from the operator.
func (t *trial) refuse(w *write, req *http.Request, code int32, reason metav1.StatusReason) *http.Response {
	t.timeline.add(byFault, "%s is refused with %d %s", t.describe(w.request), code, http.StatusText(int(code)))
	resp := &http.Response{StatusCode: int(code), Request: req, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	setBody(resp, encodeFailure(code, reason))
	return resp
}

// strikeAfter returns the error that stands in for the response to a write, or nil.
func (t *trial) strikeAfter(w *write, at point) error {
	switch {
	case t.strikes(crash, w, at):
		t.timeline.add(byFault, "the operator crashes")
		w.operator.kill()
		return errCrashed
	case t.strikes(lost, w, at):
		t.timeline.add(byFault, "the response to that write is lost")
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

// encodeExpiry returns the event with which a server ends a watch that can't be resumed.
func encodeExpiry() []byte {
	return fmt.Appendf(nil, "{\"type\":\"ERROR\",\"object\":%s}\n", encodeFailure(http.StatusGone, metav1.StatusReasonExpired))
}
