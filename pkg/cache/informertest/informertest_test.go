package informertest_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/pkg/cache/cacheapi"
	"github.com/vane/vane/pkg/cache/informertest"
	"github.com/vane/vane/pkg/controller/controllertest"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func TestEveryFormOfAKindSharesOneInformerUntilItIsRemoved(t *testing.T) {
	fakes := &informertest.FakeInformers{}
	whole, partial := &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}
	whole.SetGroupVersionKind(podKind)
	partial.SetGroupVersionKind(podKind)

	var informers cacheapi.Informers = fakes
	forms := []cacheapi.Object{&corev1.Pod{}, whole, partial}
	got := make([]cacheapi.Informer, len(forms))
	var asking sync.WaitGroup
	for i, obj := range forms {
		asking.Go(func() {
			var err error
			if got[i], err = informers.GetInformer(t.Context(), obj, cacheapi.BlockUntilSynced(false)); err != nil {
				t.Error(err)
			}
		})
	}
	asking.Wait()
	pods, err := fakes.FakeInformerForKind(t.Context(), podKind)
	must(t, err)
	for i, informer := range got {
		if informer != pods {
			t.Errorf("%T has an informer of its own", forms[i])
		}
	}
	if informerFor(t, fakes, &corev1.Secret{}) == pods {
		t.Error("Secrets share the informer of Pods")
	}

	must(t, fakes.RemoveInformer(t.Context(), &corev1.Pod{}))
	if informerFor(t, fakes, &corev1.Pod{}) == pods {
		t.Error("the removed informer came back")
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	ctx := t.Context()
	broken := &informertest.FakeInformers{Error: errors.New("broken")}
	if _, err := broken.FakeInformerFor(ctx, &corev1.Pod{}); !errors.Is(err, broken.Error) || !errors.Is(broken.Start(ctx), broken.Error) {
		t.Errorf("with Error set, got %v", err)
	}

	empty := &informertest.FakeInformers{Scheme: runtime.NewScheme()}
	_, byType := empty.GetInformer(ctx, &corev1.Pod{})
	_, byKind := empty.GetInformerForKind(ctx, podKind)
	for _, err := range []error{byType, byKind, empty.RemoveInformer(ctx, &corev1.Pod{})} {
		if !runtime.IsNotRegisteredError(err) {
			t.Errorf("for a kind outside the scheme, got %v", err)
		}
	}

	type wrapped struct{ *controllertest.FakeInformer }
	own := &informertest.FakeInformers{InformersByGVK: map[schema.GroupVersionKind]toolscache.SharedIndexInformer{podKind: wrapped{}}}
	if _, err := own.FakeInformerFor(ctx, &corev1.Pod{}); err == nil || !strings.Contains(err.Error(), "wrapped") {
		t.Errorf("for an informer of another type, got %v", err)
	}
}
