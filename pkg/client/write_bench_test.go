package client_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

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
