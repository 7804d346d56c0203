package admission_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
	"github.com/vane/vane/pkg/webhook/admission"
)

const (
	jsonType    = "application/json"
	validReview = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"id","name":"ada"}}`
)

func post(t *testing.T, hook http.Handler, contentType string, body io.Reader) admissionv1.AdmissionReview {
	t.Helper()
	req := httptest.NewRequest(http.MethodPost, "/path", body)
	req.Header.Set("Content-Type", contentType)
	recorder := httptest.NewRecorder()
	hook.ServeHTTP(recorder, req)
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(recorder.Body.Bytes(), &review); err != nil || review.Response == nil {
		t.Fatalf("the answer %q is no review: %v", recorder.Body, err)
	}
	return review
}

// spaces is a body without end.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(" ", len(p))), nil
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	hook := &admission.Webhook{Handler: answering(admission.Allowed(""))}
	for name, tc := range map[string]struct {
		contentType string
		body        io.Reader
		code        int32
		message     string
	}{
		"no body":       {jsonType, nil, 400, "empty"},
		"empty body":    {jsonType, strings.NewReader(""), 400, "empty"},
		"cut off":       {jsonType, strings.NewReader(validReview[:30]), 400, "malformed"},
		"no request":    {jsonType, strings.NewReader("{}"), 400, "no request"},
		"null":          {jsonType, strings.NewReader("null"), 400, "no request"},
		"other kind":    {jsonType, strings.NewReader(`{"kind":"Pod"}`), 400, "is a Pod"},
		"other version": {jsonType, strings.NewReader(`{"apiVersion":"admission.k8s.io/v9"}`), 400, "v9"},
		"YAML":          {"application/yaml", strings.NewReader(validReview), 400, "application/yaml"},
		"no type":       {"", strings.NewReader(validReview), 400, "expected application/json"},
		"endless":       {jsonType, spaces{}, 413, "67108864 bytes"},
	} {
		answer := post(t, hook, tc.contentType, tc.body)
		if answer.Kind != "" || answer.APIVersion != "" {
			t.Errorf("%s: the refusal claims to be %v", name, answer.TypeMeta)
		}
		got := answer.Response
		if got.Allowed || got.Result.Code != tc.code || !strings.Contains(got.Result.Message, tc.message) {
			t.Errorf("%s: allowed=%t, %+v", name, got.Allowed, got.Result)
		}
	}
}

func TestAnswerHasTheVersionOfTheQuestion(t *testing.T) {
	hook := &admission.Webhook{Handler: answering(admission.Allowed(""))}
	for _, version := range []string{"admission.k8s.io/v1", "admission.k8s.io/v1beta1"} {
		body := strings.Replace(validReview, "admission.k8s.io/v1", version, 1)
		got := post(t, hook, jsonType+"; charset=utf-8", strings.NewReader(body))
		if got.APIVersion != version || got.Kind != "AdmissionReview" || got.Response.UID != "id" || !got.Response.Allowed {
			t.Errorf("%s: got %+v", version, got)
		}
	}
}

func TestHandlerContextCarriesRequestLoggerAndOwnValues(t *testing.T) {
	type pathKey struct{}
	var logged string
	hook, err := admission.StandaloneWebhook(&admission.Webhook{
		WithContextFunc: func(ctx context.Context, r *http.Request) context.Context {
			return context.WithValue(ctx, pathKey{}, r.URL.Path)
		},
		Handler: admission.HandlerFunc(func(ctx context.Context, _ admission.Request) admission.Response {
			log.FromContext(ctx).Info("judging")
			req, err := admission.RequestFromContext(ctx)
			return admission.ValidationResponse(err == nil, req.Name+" at "+ctx.Value(pathKey{}).(string))
		}),
	}, admission.StandaloneOptions{Logger: funcr.New(func(_, line string) { logged = line }, funcr.Options{})})
	if err != nil {
		t.Fatal(err)
	}
	if got := post(t, hook, jsonType, strings.NewReader(validReview)).Response; !got.Allowed || got.Result.Message != "ada at /path" {
		t.Errorf("got %+v", got.Result)
	}
	if !strings.Contains(logged, `"requestID"="id"`) {
		t.Errorf("logged %q", logged)
	}
}

// counted sums the series of a counter.
func counted(t *testing.T, name string) (sum float64) {
	t.Helper()
	families, err := metrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			for _, series := range family.GetMetric() {
				sum += series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func TestRecoveredPanicIsLoggedAndReachesKubernetesPanicHandlers(t *testing.T) {
	var reported, logged string
	defer func(usual []func(context.Context, any)) { utilruntime.PanicHandlers = usual }(utilruntime.PanicHandlers)
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, cause any) { reported += fmt.Sprint(cause) })
	hook := &admission.Webhook{
		Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { panic("boom") }),
		LogConstructor: func(logr.Logger, *admission.Request) logr.Logger {
			return funcr.New(func(_, line string) { logged += line }, funcr.Options{})
		},
	}
	hook.Handle(t.Context(), creating("{}"))
	if reported != "boom" || strings.Count(logged, `"stacktrace"`) != 1 || !strings.Contains(logged, t.Name()) {
		t.Errorf("reported %q, and logged %s", reported, logged)
	}
}

func TestPanicIsCountedAndRejectsUnlessRecoveryIsOff(t *testing.T) {
	const panics, requests = "controller_runtime_webhook_panics_total", "controller_runtime_webhook_requests_total"
	panicsBefore, requestsBefore := counted(t, panics), counted(t, requests)
	hook := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { panic("boom") })}
	measured, err := admission.StandaloneWebhook(hook, admission.StandaloneOptions{MetricsPath: "/panic"})
	if err != nil {
		t.Fatal(err)
	}

	got := post(t, measured, jsonType, strings.NewReader(validReview)).Response
	if got.Allowed || got.UID != "id" || got.Result.Message != "panic: boom [recovered]" {
		t.Errorf("got %+v", got)
	}
	if p, r := counted(t, panics)-panicsBefore, counted(t, requests)-requestsBefore; p != 1 || r != 1 {
		t.Errorf("counted %v panics and %v requests", p, r)
	}

	defer func() {
		if cause := recover(); cause != "boom" {
			t.Errorf("recovered %v", cause)
		}
	}()
	hook.WithRecoverPanic(false).Handle(t.Context(), creating("{}"))
}

func FuzzAnyBodyGetsAReview(f *testing.F) {
	f.Add(validReview)
	f.Add(`{"request":{"operation":"CREATE","object":` + pod("a") + `}}`)
	hook := admission.WithDefaulter(scheme.Scheme, labelling[*corev1.Pod]()).WithRecoverPanic(false)
	f.Fuzz(func(t *testing.T, body string) {
		got := post(t, hook, jsonType, strings.NewReader(body)).Response
		if !got.Allowed && got.Result.Message == "" {
			t.Error("refused without a reason")
		}
	})
}
