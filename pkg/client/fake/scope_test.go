package fake_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
)

func TestWithoutAMapperOnlyBuiltInKindsHaveAScope(t *testing.T) {
	t.Parallel()
	c := fake.NewClientBuilder().WithScheme(testapi.Scheme()).Build()
	for obj, want := range map[client.Object]bool{&corev1.Pod{}: true, &corev1.Node{}: false} {
		if got, err := c.IsObjectNamespaced(obj); err != nil || got != want {
			t.Errorf("for %T, got %t and %v", obj, got, err)
		}
	}
	if _, err := c.IsObjectNamespaced(&testapi.Widget{}); !meta.IsNoMatchError(err) {
		t.Errorf("for a custom resource, got %v", err)
	}
}
