package cache_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestEachHandlerGetsTheObjectsAndThenTheChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	inf, early := f.informer(&corev1.ConfigMap{}), &journal{}
	registration, err := inf.AddEventHandler(early)
	if f.must(err); inf.HasSynced() || registration.HasSynced() {
		t.Error("it has synced before the start")
	}
	f.start()
	<-registration.HasSyncedChecker().Done()
	if got := early.all(); !slices.Equal(got, []string{"initial a=1"}) {
		t.Errorf("when it had synced, the handler had got %v", got)
	}

	f.must(f.other.Update(t.Context(), f.configMap("a", "2")))
	early.await(t, "initial a=1", "update a=2")
	late := f.events(&corev1.ConfigMap{})
	f.must(inf.RemoveEventHandler(registration))
	f.must(inf.RemoveEventHandler(registration))
	f.must(f.other.Create(t.Context(), f.configMap("b", "1")))
	f.must(f.other.Delete(t.Context(), f.configMap("a", "")))
	late.await(t, "initial a=2", "add b=1", "delete a=2")
	early.await(t, "initial a=1", "update a=2")
	if watches := f.requests("configmaps", true); watches != 1 {
		t.Errorf("%d watches, want 1", watches)
	}
}

func TestAHandlerThatPanicsGetsTheEventAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	var calls atomic.Int32
	_, err := f.informer(&corev1.ConfigMap{}).AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) {
		if calls.Add(1) == 1 {
			panic("as asked")
		}
	}})
	f.must(err)
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	testenv.Eventually(t, "the second call", func() bool { return calls.Load() == 2 })
	if f.logged.count("as asked") != 1 || f.metric("vane_cache_handler_panics_total", "ConfigMap") == 0 {
		t.Errorf("the panic went unreported: %v", f.logged.all())
	}
}

func TestResyncRepeatsObjectsToHandlersThatWantIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {SyncPeriod: new(time.Second)}}}).start()
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	never := &journal{}
	_, err := f.informer(&corev1.ConfigMap{}).AddEventHandlerWithResyncPeriod(never, 0)
	f.must(err)
	events := f.events(&corev1.ConfigMap{})
	testenv.Eventually(t, "two resyncs", func() bool { return events.count("update a=1") >= 2 })
	never.await(t, "initial a=1")
}

func TestRemovingAnInformerSparesTheOtherForms(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	forms := formsOf(testapi.WidgetKind)
	typed, loose := f.informer(forms[0].object), f.informer(forms[1].object)
	f.must(f.cache.IndexField(t.Context(), forms[0].object, "value", byValue))
	removed, kept := f.events(forms[0].object), f.events(forms[1].object)

	f.must(f.cache.RemoveInformer(t.Context(), forms[0].object))
	f.must(f.other.Create(t.Context(), f.widget("a", "1")))
	kept.await(t, "add a=1")
	if _, err := typed.AddEventHandler(removed); err == nil || !typed.IsStopped() || loose.IsStopped() || len(removed.all()) > 0 {
		t.Errorf("the removed informer lives on, or took the other with it")
	}

	f.must(f.cache.RemoveInformer(t.Context(), forms[1].object))
	f.must(f.cache.IndexField(t.Context(), forms[0].object, "value", byValue))
	f.wantListed("a=1", forms[0].list, client.MatchingFields{"value": "1"})
	if watches := f.requests("widgets", true); watches != 2 {
		t.Errorf("%d watches, want a new one after the last removal", watches)
	}
}

func TestARemovedInformerTakesNoIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	removed := f.informer(&corev1.ConfigMap{})
	f.must(f.cache.RemoveInformer(t.Context(), &corev1.ConfigMap{}))
	if removed.AddIndexers(toolscache.Indexers{"namespace": toolscache.MetaNamespaceIndexFunc}) == nil {
		t.Error("it accepted an index that no read can use")
	}
}

func TestABusyIndexFunctionHoldsUpNoRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	forms := formsOf(testapi.WidgetKind)
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	f.informer(forms[0].object)
	f.must(f.cache.IndexField(t.Context(), forms[0].object, "slow", func(client.Object) []string {
		close(entered)
		<-release
		return nil
	}))
	f.must(f.other.Create(t.Context(), f.widget("a", "1")))
	<-entered
	// This is the first read in a form that shares the busy informer.
	f.wantListed("", forms[1].list)
	f.wantListed("", &corev1.ConfigMapList{})
}
