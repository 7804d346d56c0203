package protokinds

import (
	"errors"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/testing/testapi"
)

type wrappedPod struct{ corev1.Pod }

func TestOnlyDeclaredTypesAreProtobuf(t *testing.T) {
	pod, added := corev1.SchemeGroupVersion.WithKind("Pod"), schema.GroupVersion{Group: "aggregated.vane.dev", Version: "v1"}
	if err := testapi.AddToScheme(clientgoscheme.Scheme); err != nil {
		t.Fatal(err)
	}
	if err := Add(func(s *runtime.Scheme) error { s.AddKnownTypes(added, &corev1.Pod{}); return nil }); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		kind schema.GroupVersionKind
		obj  runtime.Object
		want bool
	}{
		{pod, &corev1.Pod{}, true},
		{corev1.SchemeGroupVersion.WithKind("PodList"), &corev1.PodList{}, true},
		{added.WithKind("Pod"), &corev1.Pod{}, true},
		{pod, &wrappedPod{}, false},
		{pod, &unstructured.Unstructured{}, false},
		{pod, &metav1.PartialObjectMetadata{}, false},
		{testapi.WidgetKind, &testapi.Widget{}, false},
	} {
		if got := Has(test.kind, test.obj); got != test.want {
			t.Errorf("%T as %s: got %v", test.obj, test.kind, got)
		}
	}
}

func TestBuiltInKindsAreThoseOfClientGoAndNoOthers(t *testing.T) {
	want, scheme := goTypes{}, runtime.NewScheme()
	if err := errors.Join(want.add(clientgoscheme.AddToScheme), clientgoscheme.AddToScheme(scheme), testapi.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	for _, group := range []string{"core.example.com", "core.x-k8s.io"} {
		scheme.AddKnownTypes(schema.GroupVersion{Group: group, Version: "v1"}, &corev1.ConfigMap{})
	}
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "Gateway"}, &corev1.Service{})
	scheme.AddKnownTypes(schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}, &testapi.Widget{})
	if got := builtIn(scheme); !maps.Equal(got, want) {
		t.Errorf("got %d kinds, want client-go's %d", len(got), len(want))
	}
}
