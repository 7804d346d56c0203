package admission_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/vane/vane/pkg/webhook/admission"
)

func answering(response admission.Response) admission.Handler {
	return admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return response })
}

func withRawPatch(patch string, patchType *admissionv1.PatchType) admission.Response {
	response := admission.Allowed("")
	response.Patch, response.PatchType = []byte(patch), patchType
	return response
}

func TestResponseHasBothPatchFieldsOrNeither(t *testing.T) {
	const patch = `[{"op":"add","path":"/a","value":1}]`
	for name, tc := range map[string]struct {
		response admission.Response
		want     string
	}{
		"no operations":   {admission.Patched(""), ""},
		"no difference":   {admission.PatchResponseFromRaw([]byte(`{"a":1}`), []byte(`{"a": 1}`)), ""},
		"only a type":     {withRawPatch("", new(admissionv1.PatchTypeJSONPatch)), ""},
		"only a patch":    {withRawPatch(patch, nil), patch},
		"only operations": {admission.Patched("", jsonpatch.NewOperation("add", "/a", 1)), patch},
	} {
		got := (&admission.Webhook{Handler: answering(tc.response)}).Handle(t.Context(), creating("{}"))
		if string(got.Patch) != tc.want || (got.PatchType != nil) != (tc.want != "") || got.UID != "id" {
			t.Errorf("%s: got %+v", name, got.AdmissionResponse)
		}
	}
}

func TestPatchValuesAreFloatsUnlessThatLosesDigits(t *testing.T) {
	got := admission.PatchResponseFromRaw([]byte(`{}`), []byte(`{"a":[3,9007199254740993]}`)).Patches
	want := []jsonpatch.Operation{{Operation: "add", Path: "/a", Value: []any{3.0, json.Number("9007199254740993")}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnencodablePatchIsARejection(t *testing.T) {
	hook := admission.Webhook{Handler: answering(admission.Patched("", jsonpatch.NewOperation("add", "/a", func() {})))}
	if got := hook.Handle(t.Context(), creating("{}")); got.Allowed || got.UID != "id" || got.Result.Code != 500 {
		t.Errorf("got %+v", got)
	}
}

func TestMultiMutatingHandlerJoinsPatchesOfBothForms(t *testing.T) {
	got := admission.MultiMutatingHandler(
		answering(admission.Patched("", jsonpatch.NewOperation("add", "/a", 1)).WithWarnings("first")),
		answering(admission.Allowed("")),
		answering(withRawPatch(`[{"op":"remove","path":"/b"}]`, nil).WithWarnings("third")),
	).Handle(t.Context(), creating("{}"))

	const want = `[{"op":"add","path":"/a","value":1},{"op":"remove","path":"/b"}]`
	if !got.Allowed || string(got.Patch) != want || !cmp.Equal(got.Warnings, []string{"first", "third"}) {
		t.Errorf("allowed=%t, patch %s, warnings %q", got.Allowed, got.Patch, got.Warnings)
	}
}

func TestMultiHandlersStopAtTheFirstRejection(t *testing.T) {
	for _, multi := range []func(...admission.Handler) admission.Handler{admission.MultiMutatingHandler, admission.MultiValidatingHandler} {
		got := multi(
			answering(admission.Patched("", jsonpatch.NewOperation("add", "/a", 1)).WithWarnings("first")),
			answering(admission.Denied("no").WithWarnings("second")),
			answering(admission.Allowed("").WithWarnings("third")),
		).Handle(t.Context(), creating("{}"))
		if got.Allowed || got.Result.Message != "no" || got.Patch != nil || !cmp.Equal(got.Warnings, []string{"first", "second"}) {
			t.Errorf("got %+v", got)
		}
	}
}
