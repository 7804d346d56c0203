package cache_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/listers"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestAnInformerServesClientGosListers(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	shared := f.informer(&corev1.ConfigMap{}).(toolscache.SharedIndexInformer)
	store := shared.GetIndexer()
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, "value", byValue))
	if items, version := store.List(), shared.LastSyncResourceVersion(); len(items) > 0 || version != "" {
		t.Errorf("before the start: %v at version %q", items, version)
	}
	for name, value := range map[string]string{"a": "1", "b": "2", "c": "1"} {
		f.must(f.other.Create(t.Context(), f.configMap(name, value)))
	}
	f.start()

	all := listers.New[*corev1.ConfigMap](store, corev1.Resource("configmaps"))
	lister := listers.NewNamespaced(all, f.namespace)
	got, err := lister.Get("b")
	f.must(err)
	selected, err := lister.List(valueIs("1"))
	f.must(err)
	elsewhere, err := listers.NewNamespaced(all, "elsewhere").List(labels.Everything())
	f.must(err)
	keys, err := store.IndexKeys("value", "2")
	f.must(err)
	alike, err := store.Index("value", f.configMap("z", "1"))
	f.must(err)
	summary := fmt.Sprintln(describe(got), len(selected), len(elsewhere), keys, len(alike), len(store.ListKeys()), store.ListIndexFuncValues("value"))
	if want := fmt.Sprintf("b=2 2 0 [%s/b] 2 3 [1 2]\n", f.namespace); summary != want {
		t.Errorf("got %swant %s", summary, want)
	}
	if _, err := lister.Get("z"); !apierrors.IsNotFound(err) {
		t.Errorf("a missing object gave %v", err)
	}
	if _, err := store.ByIndex("none", "1"); err == nil || store.Add(got) == nil {
		t.Error("an unknown index or a write was accepted")
	}

	late := f.configMap("d", "1")
	f.must(f.other.Create(t.Context(), late))
	testenv.Eventually(t, "the version of the last event", func() bool {
		version := shared.LastSyncResourceVersion()
		return len(version) > len(late.ResourceVersion) || len(version) == len(late.ResourceVersion) && version >= late.ResourceVersion
	})
}

func TestABadObjectDoesNotLookDeletedInAnInformersStore(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	f.must(f.other.Create(t.Context(), f.widget("bad", "1")))
	f.must(f.other.Patch(t.Context(), formWith(formsOf(testapi.WidgetKind)[1], f.key("bad")),
		client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":"plenty"}}`))))
	store := f.informer(&testapi.Widget{}).(toolscache.SharedIndexInformer).GetStore()
	f.start()

	_, _, err := store.GetByKey(f.key("bad").String())
	if _, ok := errors.AsType[*cache.UndecodableError](err); !ok || len(store.List()) != 1 {
		t.Errorf("GetByKey gave %v, and List %v", err, store.List())
	}
}

func TestAnInformerTakesAWatchErrorHandlerOfItsOwn(t *testing.T) {
	t.Parallel()
	f, handled := newFixture(t), &journal{}
	f.config = testenv.User(t, f.namespace)
	f.build(cache.Options{})
	f.must(f.informer(&corev1.Secret{}).(toolscache.SharedIndexInformer).SetWatchErrorHandler(func(_ *toolscache.Reflector, err error) {
		handled.add(string(apierrors.ReasonForError(err)))
	}))
	f.run()
	testenv.Eventually(t, "the handler's call", func() bool { return handled.count("Forbidden") > 0 })
}

func TestAFieldIndexNamedNamespaceLeavesListersTheirs(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.must(f.cache.IndexField(t.Context(), &corev1.ConfigMap{}, toolscache.NamespaceIndex, byValue))
	store := f.informer(&corev1.ConfigMap{}).(toolscache.SharedIndexInformer).GetIndexer()
	f.start()
	listed, err := listers.NewNamespaced(listers.New[*corev1.ConfigMap](store, corev1.Resource("configmaps")), f.namespace).List(labels.Everything())
	if err != nil || len(listed) != 1 {
		t.Errorf("the lister finds %v in the namespace, and %v", listed, err)
	}
	f.wantListed("a=1", &corev1.ConfigMapList{}, client.MatchingFields{toolscache.NamespaceIndex: "1"})
}
