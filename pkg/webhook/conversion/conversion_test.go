package conversion_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/client"
	methods "github.com/vane/vane/pkg/conversion"
	"github.com/vane/vane/pkg/webhook/conversion"
)

const group = "example.com"

var (
	kind = schema.GroupKind{Group: group, Kind: gizmo.Kind}

	// twoHours is one object in each version.
	twoHours = map[string]string{
		"v1": object("v1", `"spec":{"seconds":7200,"tuning":{}}`),
		"v2": object("v2", `"minutes":120`),
		"v3": object("v3", `"hours":2`),
	}
)

func object(version, fields string) string {
	return fmt.Sprintf(`{"kind":"Gizmo","apiVersion":"example.com/%s","metadata":{"name":"g"},%s}`, version, fields)
}

func post(handler http.Handler, contentType, body string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(http.MethodPost, "/convert", strings.NewReader(body))
	req.Header.Set("Content-Type", contentType)
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, req)
	return recorder
}

func convert(t *testing.T, handler http.Handler, version string, objects ...string) *apiextensionsv1.ConversionResponse {
	t.Helper()
	body := post(handler, "", fmt.Sprintf(`{"request":{"uid":"id","desiredAPIVersion":"example.com/%s","objects":[%s]}}`, version, strings.Join(objects, ","))).Body
	var review apiextensionsv1.ConversionReview
	if err := json.Unmarshal(body.Bytes(), &review); err != nil || review.Response.UID != "id" {
		t.Fatalf("bad answer %s: %v", body, err)
	}
	return review.Response
}

type convertible interface {
	client.Object
	methods.Convertible
}

// spoke converts with S's own methods, but as functions, and counts the calls.
func spoke[S convertible](example S, calls *int) conversion.SpokeConverter[*gizmo.V1] {
	return conversion.NewSpokeConverter(example,
		func(_ context.Context, hub *gizmo.V1, dst S) error { *calls++; return dst.ConvertFrom(hub) },
		func(_ context.Context, src S, hub *gizmo.V1) error { *calls++; return src.ConvertTo(hub) })
}

func handlerWith(t *testing.T, spokes ...conversion.SpokeConverter[*gizmo.V1]) http.Handler {
	t.Helper()
	scheme, registry := gizmo.Scheme(group), conversion.NewRegistry()
	converter, err := conversion.NewHubSpokeConverter(&gizmo.V1{}, spokes...)(scheme)
	if err != nil {
		t.Fatal(err)
	}
	if err := registry.RegisterConverter(kind, converter); err != nil {
		t.Fatal(err)
	}
	if registry.RegisterConverter(kind, converter) == nil {
		t.Error("the kind took a second converter")
	}
	return conversion.NewWebhookHandler(scheme, registry)
}

func TestEveryVersionConvertsToEveryOther(t *testing.T) {
	var calls int
	for name, handler := range map[string]http.Handler{
		"methods":   conversion.NewWebhookHandler(gizmo.Scheme(group), nil),
		"converter": handlerWith(t, spoke(&gizmo.V2{}, &calls), spoke(&gizmo.V3{}, &calls)),
	} {
		for version, want := range twoHours {
			got := convert(t, handler, version, twoHours["v1"], twoHours["v2"], twoHours["v3"])
			if got.Result.Status != "Success" || len(got.ConvertedObjects) != 3 {
				t.Fatalf("%s to %s: %+v", name, version, got)
			}
			for _, converted := range got.ConvertedObjects {
				if string(converted.Raw) != want {
					t.Errorf("%s: got %s, want %s", name, converted.Raw, want)
				}
			}
		}
	}
	// Four conversions have the hub at one end, and two pass through it.
	if calls != 4+2*2 {
		t.Errorf("the converter's functions ran %d times", calls)
	}
}

func TestFailureNamesTheObjectAndTheCause(t *testing.T) {
	boom := func(context.Context, *gizmo.V2, *gizmo.V1) error { panic("boom") }
	handler := handlerWith(t, conversion.NewSpokeConverter(&gizmo.V2{}, nil, boom), spoke(&gizmo.V3{}, new(int)))
	for _, tc := range []struct{ object, to, want string }{
		{object("v3", `"hours":-1`), "v1", "Gizmo g from example.com/v3 to example.com/v1: hours are negative"},
		{object("v3", `"hours":"many"`), "v1", "V3.hours"},
		{twoHours["v2"], "v1", "panic: boom"},
		{twoHours["v1"], "v9", `"example.com/v9"`},
		{"null", "v1", "converting an object"},
	} {
		got := convert(t, handler, tc.to, tc.object)
		if got.Result.Status != "Failure" || !strings.Contains(got.Result.Message, tc.want) || got.ConvertedObjects != nil {
			t.Errorf("want %q, got %+v", tc.want, got)
		}
	}
}

func TestPanicReachesKubernetesPanicHandlers(t *testing.T) {
	var reported string
	defer func(usual []func(context.Context, any)) { utilruntime.PanicHandlers = usual }(utilruntime.PanicHandlers)
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, cause any) { reported += fmt.Sprint(cause) })
	boom := func(context.Context, *gizmo.V2, *gizmo.V1) error { panic("boom") }
	convert(t, handlerWith(t, conversion.NewSpokeConverter(&gizmo.V2{}, nil, boom), spoke(&gizmo.V3{}, new(int))), "v1", twoHours["v2"])
	if reported != "boom" {
		t.Errorf("reported %q", reported)
	}
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	handler := conversion.NewWebhookHandler(gizmo.Scheme(group), nil)
	for _, tc := range []struct{ contentType, body, want string }{
		{"application/json", "", "empty"},
		{"application/json", "{", "malformed"},
		{"application/json", "{}", "no request"},
		{"text/plain", "{}", "text/plain"},
	} {
		if got := post(handler, tc.contentType, tc.body); got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), tc.want) {
			t.Errorf("want %q, got %d %s", tc.want, got.Code, got.Body)
		}
	}
}

func TestHubSpokeConverterNeedsEachSpokeOnce(t *testing.T) {
	v2, v3 := spoke(&gizmo.V2{}, nil), spoke(&gizmo.V3{}, nil)
	for want, spokes := range map[string][]conversion.SpokeConverter[*gizmo.V1]{
		"v3 of Gizmo.example.com has no spoke": {v2},
		"V2 has two":                           {v2, v3, v2},
		"Pod is not one of":                    {v2, v3, conversion.NewSpokeConverter[*gizmo.V1](&corev1.Pod{}, nil, nil)},
	} {
		if _, err := conversion.NewHubSpokeConverter(&gizmo.V1{}, spokes...)(gizmo.Scheme(group)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestIsConvertibleTellsNoneFromPartFromAll(t *testing.T) {
	type secondHub struct{ gizmo.V1 }
	for _, tc := range []struct {
		versions []runtime.Object
		want     bool
		problem  string
	}{
		{[]runtime.Object{&gizmo.V1{}, &gizmo.V2{}}, true, ""},
		{[]runtime.Object{&gizmo.V1{}}, false, ""},
		{[]runtime.Object{&corev1.Pod{}, &corev1.Node{}}, false, ""},
		{[]runtime.Object{&gizmo.V2{}, &gizmo.V3{}}, false, "no version implements conversion.Hub"},
		{[]runtime.Object{&gizmo.V1{}, &secondHub{}}, false, "these do: v1, v2"},
		{[]runtime.Object{&gizmo.V1{}, &corev1.Pod{}}, false, "conversion.Convertible: v2"},
	} {
		scheme := runtime.NewScheme()
		for i, obj := range tc.versions {
			scheme.AddKnownTypeWithName(kind.WithVersion(fmt.Sprint("v", i+1)), obj)
		}
		got, err := conversion.IsConvertible(scheme, tc.versions[0])
		_, partial := errors.AsType[conversion.PartialImplementationError](err)
		if got != tc.want || partial != (tc.problem != "") || (err != nil && !strings.Contains(err.Error(), tc.problem)) {
			t.Errorf("want %t and %q, got %t and %v", tc.want, tc.problem, got, err)
		}
	}
}
