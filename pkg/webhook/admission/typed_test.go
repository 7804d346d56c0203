package admission_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/pkg/webhook/admission"
)

type defaultFunc[T runtime.Object] func(context.Context, T) error

func (f defaultFunc[T]) Default(ctx context.Context, obj T) error { return f(ctx, obj) }

func setLabel(obj metav1.Object, key, value string) {
	labels := obj.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[key] = value
	obj.SetLabels(labels)
}

func labelling[T runtime.Object]() admission.Defaulter[T] {
	return defaultFunc[T](func(_ context.Context, obj T) error {
		setLabel(any(obj).(metav1.Object), "k", "v")
		return nil
	})
}

func request(op admissionv1.Operation, object, old string) admission.Request {
	var req admission.Request
	req.UID, req.Operation, req.Object.Raw, req.OldObject.Raw = "id", op, []byte(object), []byte(old)
	return req
}

func creating(object string) admission.Request { return request(admissionv1.Create, object, "") }

func pod(name string) string {
	return `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"` + name + `"},"future":1}`
}

func TestDefaulterOfAnyTypePatchesItsChangeAlone(t *testing.T) {
	for name, hook := range map[string]*admission.Webhook{
		"typed":        admission.WithDefaulter(scheme.Scheme, labelling[*corev1.Pod]()),
		"unstructured": admission.WithDefaulter(scheme.Scheme, labelling[*unstructured.Unstructured]()),
		"interface":    admission.WithDefaulter(scheme.Scheme, labelling[runtime.Object]()),
		"by example":   admission.WithCustomDefaulter(scheme.Scheme, &corev1.Pod{}, labelling[runtime.Object]()),
	} {
		got := hook.Handle(t.Context(), creating(pod("a")))
		if want := `[{"op":"add","path":"/metadata/labels","value":{"k":"v"}}]`; string(got.Patch) != want {
			t.Errorf("%s: patch %s, status %v", name, got.Patch, got.Result)
		}
	}
}

func TestDefaulterRemovesUnknownFieldsWhenAsked(t *testing.T) {
	idle := defaultFunc[*corev1.Pod](func(context.Context, *corev1.Pod) error { return nil })
	got := admission.WithDefaulter(scheme.Scheme, idle, admission.DefaulterRemoveUnknownOrOmitableFields).Handle(t.Context(), creating(pod("a")))
	if want := `[{"op":"remove","path":"/future"}]`; string(got.Patch) != want {
		t.Errorf("patch %s, want %s", got.Patch, want)
	}
}

func TestErrorsBecomeRejections(t *testing.T) {
	for name, tc := range map[string]struct {
		object  string
		err     error
		code    int32
		message string
	}{
		"plain error":    {pod("a"), errors.New("no"), http.StatusForbidden, "no"},
		"wrapped status": {pod("a"), fmt.Errorf("checking: %w", apierrors.NewResourceExpired("gone")), http.StatusGone, "gone"},
		"other kind":     {`{"apiVersion":"v1","kind":"Node"}`, nil, http.StatusBadRequest, "Kind=Node"},
		"wrong type":     {`{"spec":{"hostname":1}}`, nil, http.StatusBadRequest, "spec.hostname"},
		"no object":      {"", nil, http.StatusBadRequest, "no content"},
	} {
		failing := defaultFunc[*corev1.Pod](func(context.Context, *corev1.Pod) error { return tc.err })
		for _, hook := range []*admission.Webhook{
			admission.WithDefaulter(scheme.Scheme, failing),
			admission.WithValidator(scheme.Scheme, narrator{err: tc.err}),
		} {
			got := hook.Handle(t.Context(), creating(tc.object))
			if got.Allowed || got.Result.Code != tc.code || !strings.Contains(got.Result.Message, tc.message) {
				t.Errorf("%s, %T: got %+v", name, hook.Handler, got.Result)
			}
		}
	}
}

// narrator tells in a warning what it was called with.
type narrator struct{ err error }

func (n narrator) ValidateCreate(_ context.Context, p *corev1.Pod) (admission.Warnings, error) {
	return admission.Warnings{"create " + p.Name}, n.err
}

func (n narrator) ValidateUpdate(_ context.Context, old, p *corev1.Pod) (admission.Warnings, error) {
	return admission.Warnings{"update " + old.Name + " to " + p.Name}, n.err
}

func (n narrator) ValidateDelete(_ context.Context, p *corev1.Pod) (admission.Warnings, error) {
	return admission.Warnings{"delete " + p.Name}, n.err
}

func TestValidatorGetsTheObjectsOfEachOperation(t *testing.T) {
	for _, tc := range []struct {
		req      admission.Request
		allowed  bool
		warnings []string
	}{
		{creating(pod("new")), false, []string{"create new"}},
		{request(admissionv1.Update, pod("new"), pod("old")), false, []string{"update old to new"}},
		{request(admissionv1.Delete, "", pod("old")), false, []string{"delete old"}},
		{request(admissionv1.Connect, `{"kind":"PodExecOptions"}`, ""), true, nil},
		{request("EXPLODE", pod("new"), ""), false, nil},
	} {
		got := admission.WithValidator(scheme.Scheme, narrator{err: errors.New("no")}).Handle(t.Context(), tc.req)
		if got.Allowed != tc.allowed || !cmp.Equal(got.Warnings, tc.warnings) {
			t.Errorf("%s: allowed=%t with warnings %q", tc.req.Operation, got.Allowed, got.Warnings)
		}
	}
}
