//go:build go1.21

// The line above gives this file the language of a dependency whose go.mod predates generic aliases.

package dropin_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

type onlyWeb[T interface{ GetName() string }] struct{ predicate.TypedFuncs[T] }

func (onlyWeb[T]) Create(e event.TypedCreateEvent[T]) bool { return e.Object.GetName() == "web" }

func TestOlderGoCanUseTheGenericTypes(t *testing.T) {
	notWeb := predicate.Not[*corev1.Pod](onlyWeb[*corev1.Pod]{})
	if !notWeb.Create(event.TypedCreateEvent[*corev1.Pod]{Object: &corev1.Pod{}}) {
		t.Error("a Pod without a name was taken for web")
	}
}
