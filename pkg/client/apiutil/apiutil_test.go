package apiutil_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client/apiutil"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestADiscoveryFailureTurnsNotFoundIntoNoMatch(t *testing.T) {
	var err error = &apiutil.ErrResourceDiscoveryFailed{testapi.GroupVersion: apierrors.NewNotFound(schema.GroupResource{}, "")}
	if !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		t.Errorf("%v is not a plain no-match", err)
	}
}

func TestATypeWithSeveralKindsMustStateOne(t *testing.T) {
	scheme, second := testapi.Scheme(), testapi.GroupVersion.WithKind("Gadget")
	scheme.AddKnownTypeWithName(second, &testapi.Widget{})
	w := &testapi.Widget{}
	if _, err := apiutil.GVKForObject(w, scheme); err == nil || !strings.Contains(err.Error(), "Gadget") {
		t.Errorf("got %v, want an error that lists the kinds", err)
	}
	w.SetGroupVersionKind(second)
	if got, err := apiutil.GVKForObject(w, scheme); got != second {
		t.Errorf("got %v, %v; want %v", got, err, second)
	}
	if _, err := apiutil.GVKForObject(&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "Pod"}}, scheme); !runtime.IsMissingVersion(err) {
		t.Errorf("got %v, want a missing version", err)
	}
}

func TestARESTClientSpeaksTheFormatThatFits(t *testing.T) {
	config := testenv.Config(t)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		noProtobuf bool
		into       metav1.Object
		want       string
	}{
		{false, &corev1.Namespace{}, runtime.ContentTypeProtobuf},
		{true, &corev1.Namespace{}, runtime.ContentTypeJSON},
		{false, &unstructured.Unstructured{}, runtime.ContentTypeJSON},
	} {
		_, schemaless := test.into.(runtime.Unstructured)
		c, err := apiutil.RESTClientForGVK(corev1.SchemeGroupVersion.WithKind("Namespace"), test.noProtobuf, schemaless, config, clientgoscheme.Codecs, httpClient)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		name := testenv.Namespace(t)
		err = c.Get().Resource("namespaces").Name(name).Do(t.Context()).ContentType(&got).Into(test.into.(runtime.Object))
		if err != nil || got != test.want || test.into.GetName() != name {
			t.Errorf("%T: got %q as %s, %v; want %q as %s", test.into, test.into.GetName(), got, err, name, test.want)
		}
	}
}

func TestAddToProtobufSchemeDeclaresAKind(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "aggregated.vane.dev", Version: "v1", Kind: "Pod"}
	err := apiutil.AddToProtobufScheme(func(s *runtime.Scheme) error {
		s.AddKnownTypeWithName(kind, &corev1.Pod{})
		return nil
	})
	if err != nil || !protokinds.Has(kind, &corev1.Pod{}) {
		t.Errorf("%s is not exchanged as protobuf: %v", kind, err)
	}
}
