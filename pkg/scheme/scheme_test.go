package scheme_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/scheme"
)

func TestEachBuildersTypesKeepTheirGroup(t *testing.T) {
	core := (&scheme.Builder{GroupVersion: corev1.SchemeGroupVersion}).Register(&corev1.Pod{})
	s, err := (&scheme.Builder{GroupVersion: testapi.GroupVersion}).Register(&testapi.Widget{}).RegisterAll(core).Build()
	if err != nil {
		t.Fatal(err)
	}
	for kind, want := range map[schema.GroupVersionKind]bool{
		testapi.WidgetKind:                           true,
		testapi.GroupVersion.WithKind("ListOptions"): true,
		corev1.SchemeGroupVersion.WithKind("Pod"):    true,
		testapi.GroupVersion.WithKind("Pod"):         false,
	} {
		if s.Recognizes(kind) != want {
			t.Errorf("%s is registered: want %v", kind, want)
		}
	}
}
