package bridge_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/bridge"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
)

var configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")

func TestGetReturnsWhatControllerRuntimesCacheReturns(t *testing.T) {
	key := client.ObjectKeyFromObject(createConfigMap(t, testenv.Namespace(t), "a", "red"))
	theirs := startCache(t, cache.New, testenv.Config(t), cache.Options{})
	ours := startCache(t, bridge.NewCache, testenv.Config(t), cache.Options{})
	for _, form := range []client.Object{&corev1.ConfigMap{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}} {
		form.GetObjectKind().SetGroupVersionKind(configMapKind)
		want, got := form.DeepCopyObject().(client.Object), form.DeepCopyObject().(client.Object)
		check(t, theirs.Get(t.Context(), key, want))
		check(t, ours.Get(t.Context(), key, got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%T (-controller-runtime +bridge):\n%s", form, diff)
		}
	}
}

func TestListHonoursItsOptions(t *testing.T) {
	here, there := testenv.Namespace(t), testenv.Namespace(t)
	createConfigMap(t, here, "a", "red")
	createConfigMap(t, here, "b", "blue")
	createConfigMap(t, there, "c", "red")
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		c := startCache(t, newCache, testenv.Config(t), cache.Options{DefaultNamespaces: inNamespaces(here, there)})
		check(t, c.IndexField(t.Context(), &corev1.ConfigMap{}, "data.color", func(obj client.Object) []string {
			return []string{obj.(*corev1.ConfigMap).Data["color"]}
		}))
		wantConfigMaps(t, c, []string{"a", "b", "c"})
		wantConfigMaps(t, c, []string{"a", "b"}, client.InNamespace(here))
		wantConfigMaps(t, c, []string{"a", "c"}, client.MatchingLabels{"color": "red"})
		wantConfigMaps(t, c, []string{"b"}, client.MatchingFields{"data.color": "blue"})

		var list corev1.ConfigMapList
		if check(t, c.List(t.Context(), &list, client.InNamespace(here), client.Limit(1))); len(list.Items) != 1 {
			t.Errorf("a List with a limit of 1 returned %d items", len(list.Items))
		}
		if err := c.List(t.Context(), &list, client.Continue("token")); err == nil {
			t.Error("a List with a continue token succeeded")
		}
	})
}

func TestReadsShareAnObjectOnlyWhenAskedTo(t *testing.T) {
	key := client.ObjectKeyFromObject(createConfigMap(t, testenv.Namespace(t), "a", "red"))
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		c := startCache(t, newCache, testenv.Config(t), cache.Options{})
		shares := func(opts ...client.GetOption) bool {
			var first, second corev1.ConfigMap
			check(t, c.Get(t.Context(), key, &first, opts...))
			check(t, c.Get(t.Context(), key, &second, opts...))
			return &first.ManagedFields[0] == &second.ManagedFields[0]
		}
		if shares() {
			t.Error("two plain reads share memory")
		}
		if !shares(client.UnsafeDisableDeepCopy) {
			t.Error("two reads with UnsafeDisableDeepCopy share nothing")
		}
	})
}

func TestErrorsHaveControllerRuntimesTypes(t *testing.T) {
	key := client.ObjectKey{Namespace: "default", Name: "missing"}
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		reads := func(c cache.Cache) []error {
			return []error{c.Get(t.Context(), key, &corev1.ConfigMap{}), c.List(t.Context(), &corev1.ConfigMapList{})}
		}
		unstarted, err := newCache(testenv.Config(t), cache.Options{})
		check(t, err)
		for _, err := range reads(unstarted) {
			if _, ok := errors.AsType[*cache.ErrCacheNotStarted](err); !ok {
				t.Errorf("a read before the start returned %#v", err)
			}
		}

		strict := startCache(t, newCache, testenv.Config(t), cache.Options{ReaderFailOnMissingInformer: true})
		for _, err := range reads(strict) {
			if missing, ok := errors.AsType[*cache.ErrResourceNotCached](err); !ok || missing.GVK != configMapKind {
				t.Errorf("a read without an informer returned %#v", err)
			}
		}

		c := startCache(t, newCache, testenv.Config(t), cache.Options{})
		if err := c.Get(t.Context(), key, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
			t.Errorf("a Get of a missing object returned %v", err)
		}
		unknown := &unstructured.Unstructured{}
		unknown.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Unheard"))
		if _, err := c.GetInformer(t.Context(), unknown); !meta.IsNoMatchError(err) {
			t.Errorf("GetInformer of an unknown kind returned %v", err)
		}
	})
}

func TestRemoveInformerStopsIt(t *testing.T) {
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		c := startCache(t, newCache, testenv.Config(t), cache.Options{})
		informer, err := c.GetInformerForKind(t.Context(), configMapKind)
		check(t, err)
		if !informer.HasSynced() || informer.IsStopped() {
			t.Fatal("GetInformerForKind returned an informer that doesn't run")
		}
		check(t, c.RemoveInformer(t.Context(), &corev1.ConfigMap{}))
		testenv.Eventually(t, "the informer stops", informer.IsStopped)
	})
}

func TestGetInformerNeedNotWaitForTheSync(t *testing.T) {
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		c := startCache(t, newCache, testenv.User(t, "powerless"), cache.Options{})
		informer, err := c.GetInformer(t.Context(), &corev1.ConfigMap{}, cache.BlockUntilSynced(false))
		check(t, err)
		if informer.HasSynced() {
			t.Error("an informer without permission has synced")
		}
	})
}

func TestForbiddenKindFailsAndIsLogged(t *testing.T) {
	var logged atomic.Bool
	logger := funcr.New(func(_, line string) {
		if strings.Contains(line, "forbidden") {
			logged.Store(true)
		}
	}, funcr.Options{})
	c, err := bridge.NewCache(testenv.User(t, "powerless"), cache.Options{})
	check(t, err)
	runUntilCleanup(t, func(ctx context.Context) error { return c.Start(logr.NewContext(ctx, logger)) })
	c.WaitForCacheSync(t.Context())

	if _, err := c.GetInformer(t.Context(), &corev1.ConfigMap{}); !apierrors.IsForbidden(err) {
		t.Errorf("GetInformer returned %v", err)
	}
	testenv.Eventually(t, "the refusal is logged", logged.Load)
}

func TestObjectThatDoesNotFitItsTypeSparesTheOthers(t *testing.T) {
	testenv.InstallCRD(t, testapi.CRD())
	namespace, direct := testenv.Namespace(t), directClient(t)
	for name, size := range map[string]string{"good": "1Gi", "bad": "plenty"} {
		widget := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"size": size}}}
		widget.SetGroupVersionKind(testapi.WidgetKind)
		widget.SetNamespace(namespace)
		widget.SetName(name)
		check(t, direct.Create(t.Context(), widget))
	}

	c := startCache(t, bridge.NewCache, testenv.Config(t), cache.Options{Scheme: testapi.Scheme(), DefaultNamespaces: inNamespaces(namespace)})
	check(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "good"}, &testapi.Widget{}))
	if err := c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "bad"}, &testapi.Widget{}); err == nil || apierrors.IsNotFound(err) {
		t.Errorf("a Get of the bad object returned %v", err)
	}

	informer, err := c.GetInformer(t.Context(), &testapi.Widget{})
	check(t, err)
	var heard atomic.Pointer[testapi.Widget]
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		if widget := obj.(*testapi.Widget); widget.Name == "bad" && widget.Spec.Size == nil {
			heard.Store(widget)
		}
	}})
	check(t, err)
	testenv.Eventually(t, "an event with the bad object's metadata", func() bool { return heard.Load() != nil })

	writer, err := client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme()})
	check(t, err)
	if err := writer.Update(t.Context(), heard.Load().DeepCopy()); !apierrors.IsBadRequest(err) {
		t.Errorf("an Update of the stand-in returned %v", err)
	}
	if err := writer.Status().Update(t.Context(), heard.Load().DeepCopy()); !apierrors.IsBadRequest(err) {
		t.Errorf("an Update of its status returned %v", err)
	}
}
