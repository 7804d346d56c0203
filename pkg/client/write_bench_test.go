package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// BenchmarkUpdate measures the client's own share of a write: the transport answers each
// request with its body.
func BenchmarkUpdate(b *testing.B) {
	echo := roundTripper(func(req *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		return &http.Response{StatusCode: http.StatusOK, Header: req.Header, Body: io.NopCloser(bytes.NewReader(body))}, err
	})
	for name, contentType := range map[string]string{"json": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf} {
		b.Run(name, func(b *testing.B) {
			config := &rest.Config{Host: "127.0.0.1", QPS: -1, Transport: echo, ContentConfig: rest.ContentConfig{ContentType: contentType}}
			c, err := client.New(config, client.Options{
				Mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme, corev1.SchemeGroupVersion),
				Cache:  &client.CacheOptions{Reader: &markingCache{}},
			})
			if err != nil {
				b.Fatal(err)
			}
			fields := metav1.NewFieldsV1(`{"f:data":{".":{},"f:color":{},"f:size":{}},"f:metadata":{"f:labels":{".":{},"f:app":{},"f:tier":{}}}}`)
			cm := &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: "shop", Name: "settings", UID: "0b5c1f0e-6f1d-4c59-9d0b-3a4f7c2e8a11", ResourceVersion: "1234",
					Labels:          map[string]string{"app": "shop", "tier": "web"},
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "shop", UID: "owner"}},
					ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "operator", Operation: "Update", Time: new(metav1.Now()), FieldsV1: fields}},
				},
				Data: map[string]string{"color": "red", "size": "large"},
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := c.Update(b.Context(), cm); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkCustomResourceWrite measures what it costs to keep a custom resource's unknown fields. A
// client of a tool keeps none.
func BenchmarkCustomResourceWrite(b *testing.B) {
	stored := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web", UID: "0b5c1f0e-6f1d-4c59-9d0b-3a4f7c2e8a11", ResourceVersion: "1234",
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "operator", Operation: "Update", Time: new(metav1.Now())}},
	}}
	stored.SetGroupVersionKind(testapi.WidgetKind)
	stored.Spec.Settings = map[string]string{}
	owned := map[string]struct{}{}
	for i := range 30 {
		stored.Spec.Settings[fmt.Sprint("setting-", i)], owned[fmt.Sprint("f:setting-", i)] = "a value of the usual size", struct{}{}
	}
	stored.ManagedFields[0].FieldsV1 = metav1.NewFieldsV1(mustJSON(owned))
	for _, name := range []string{"Ready", "Progressing", "Degraded"} {
		stored.Status.Conditions = append(stored.Status.Conditions, metav1.Condition{Type: name, Status: "True", Reason: name, LastTransitionTime: metav1.Now()})
	}
	response := mustJSON(stored)
	server := roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(response))}, nil
	})
	c, err := client.New(&rest.Config{Host: "127.0.0.1", QPS: -1, Transport: server}, client.Options{
		Scheme: testapi.Scheme(), Mapper: testrestmapper.TestOnlyStaticRESTMapper(testapi.Scheme()),
	})
	testenv.Must(b, err)
	reconcile := inReconcile(b.Context())
	hooks.RunFrom(reconcile).End() // or it would collect every write
	for caller, ctx := range map[string]context.Context{"tool": b.Context(), "reconcile": reconcile} {
		w := &testapi.Widget{}
		testenv.Must(b, c.Get(ctx, client.ObjectKeyFromObject(stored), w))
		for verb, write := range map[string]func(base *testapi.Widget) error{
			"update":       func(*testapi.Widget) error { return c.Update(ctx, w) },
			"status patch": func(base *testapi.Widget) error { return c.Status().Patch(ctx, w, client.MergeFrom(base)) },
		} {
			b.Run(verb+"/"+caller, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					base := w.DeepCopy()
					w.Status.Conditions[0].Message = "changed"
					testenv.Must(b, write(base))
				}
			})
		}
	}
}
