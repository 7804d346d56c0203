package builder_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gizmo "github.com/vane/vane/internal/testing/testgizmo"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
	"github.com/vane/vane/pkg/webhook/conversion"
)

// webhookHost is the part of a manager that the webhook builder uses, and notes
// which paths get registered. Package webhook has the API server call such hooks.
type webhookHost struct {
	manager.Manager
	scheme   *runtime.Scheme
	registry conversion.Registry
	server   pathRecorder
}

type pathRecorder struct {
	webhook.DefaultServer
	paths []string
}

func (r *pathRecorder) Register(path string, hook http.Handler) {
	r.paths = append(r.paths, path)
	r.DefaultServer.Register(path, hook)
}

func newWebhookHost() *webhookHost {
	scheme := gizmo.Scheme("example.com")
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{})
	return &webhookHost{scheme: scheme, registry: conversion.NewRegistry()}
}

func (h *webhookHost) GetScheme() *runtime.Scheme                { return h.scheme }
func (h *webhookHost) GetConverterRegistry() conversion.Registry { return h.registry }
func (h *webhookHost) GetWebhookServer() webhook.Server          { return &h.server }
func (h *webhookHost) GetLogger() logr.Logger                    { return logr.Discard() }

func (h *webhookHost) pods() *builder.WebhookBuilder[*corev1.Pod] {
	return builder.WebhookManagedBy(h, &corev1.Pod{})
}

func (h *webhookHost) post(path, body string) string {
	req := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	recorder := httptest.NewRecorder()
	h.server.WebhookMux().ServeHTTP(recorder, req)
	return recorder.Body.String()
}

// admitFunc is a defaulter and a validator.
type admitFunc[T runtime.Object] func(context.Context) error

func (f admitFunc[T]) Default(ctx context.Context, _ T) error { return f(ctx) }
func (f admitFunc[T]) ValidateCreate(ctx context.Context, _ T) (admission.Warnings, error) {
	return nil, f(ctx)
}

func (f admitFunc[T]) ValidateUpdate(ctx context.Context, _, _ T) (admission.Warnings, error) {
	return nil, f(ctx)
}

func (f admitFunc[T]) ValidateDelete(ctx context.Context, _ T) (admission.Warnings, error) {
	return nil, f(ctx)
}

func admitAll[T runtime.Object]() admitFunc[T] { return func(context.Context) error { return nil } }

func TestWebhookPathsAreKubebuildersAndEachIsRegisteredOnce(t *testing.T) {
	host, pods := newWebhookHost(), admitAll[*corev1.Pod]()
	err := errors.Join(
		host.pods().Complete(),
		host.pods().WithDefaulter(pods).WithValidator(pods).Complete(),
		host.pods().WithDefaulter(pods).WithValidator(pods).WithValidatorCustomPath("/second_opinion/v-1").Complete(),
		builder.WebhookManagedBy(host, &gizmo.V2{}).WithDefaulter(admitAll[*gizmo.V2]()).Complete(),
		builder.WebhookManagedBy(host, &gizmo.V1{}).WithCustomValidator(admitAll[runtime.Object]()).Complete(),
	)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"/mutate--v1-pod", "/validate--v1-pod", "/second_opinion/v-1",
		"/mutate-example-com-v2-gizmo", "/convert", "/validate-example-com-v1-gizmo",
	}
	if diff := cmp.Diff(want, host.server.paths); diff != "" {
		t.Error(diff)
	}
}

func TestWebhookMistakesAreNamedAndRegisterNothing(t *testing.T) {
	host, pods := newWebhookHost(), admitAll[*corev1.Pod]()
	host.scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v4", Kind: gizmo.Kind}, &corev1.Secret{})
	broken := func(*runtime.Scheme) (conversion.Converter, error) { return nil, errors.New("broken") }

	for want, err := range map[string]error{
		"non-nil pointer":     builder.WebhookManagedBy[*corev1.Pod](host, nil).WithCustomDefaulter(admitAll[runtime.Object]()).Complete(),
		"*v1.Node":            builder.WebhookManagedBy(host, &corev1.Node{}).Complete(),
		`"/{name}"`:           host.pods().WithDefaulter(pods).WithValidator(pods).WithValidatorCustomPath("/{name}").Complete(),
		"needs WithDefaulter": host.pods().WithDefaulterCustomPath("/a").Complete(),
		"not both":            host.pods().WithDefaulter(pods).WithCustomDefaulter(admitAll[runtime.Object]()).Complete(),
		"can't share":         host.pods().WithDefaulter(pods).WithValidator(pods).WithDefaulterCustomPath("/validate--v1-pod").Complete(),
		"Pod: broken":         host.pods().WithDefaulter(pods).WithConverter(broken).Complete(),
		"Convertible: v4":     builder.WebhookManagedBy(host, &gizmo.V1{}).WithDefaulter(admitAll[*gizmo.V1]()).Complete(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if len(host.server.paths) > 0 {
		t.Errorf("registered %q", host.server.paths)
	}
}

func TestWebhookOptionsReachTheHandler(t *testing.T) {
	type pathKey struct{}
	var logged []string
	logger := funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{})
	host := newWebhookHost()
	err := host.pods().
		WithValidator(admitFunc[*corev1.Pod](func(ctx context.Context) error {
			log.FromContext(ctx).Info("called")
			panic(ctx.Value(pathKey{}))
		})).
		WithContextFunc(func(ctx context.Context, r *http.Request) context.Context {
			return context.WithValue(ctx, pathKey{}, r.URL.Path)
		}).
		WithLogConstructor(func(logr.Logger, *admission.Request) logr.Logger { return logger }).
		RecoverPanic(false).
		Complete()
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if cause := recover(); cause != "/validate--v1-pod" || len(logged) != 1 {
			t.Errorf("recovered %v and logged %q", cause, logged)
		}
	}()
	host.post("/validate--v1-pod", `{"request":{"operation":"CREATE","object":{}}}`)
}

type refusingConverter struct{}

func (refusingConverter) ConvertObject(context.Context, runtime.Object, runtime.Object) error {
	return errors.New("not today")
}

func TestWebhookConverterTakesPrecedenceOverMethods(t *testing.T) {
	host := newWebhookHost()
	err := builder.WebhookManagedBy(host, &gizmo.V1{}).
		WithConverter(func(*runtime.Scheme) (conversion.Converter, error) { return refusingConverter{}, nil }).
		Complete()
	if err != nil {
		t.Fatal(err)
	}
	got := host.post("/convert", `{"request":{"desiredAPIVersion":"example.com/v1","objects":[{"apiVersion":"example.com/v2","kind":"Gizmo"}]}}`)
	if !strings.Contains(got, "not today") {
		t.Errorf("got %s", got)
	}
}
