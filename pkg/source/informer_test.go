package source_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// manualInformer lets a test call the handler that a source registers.
type manualInformer struct {
	cache.Informer
	handler toolscache.ResourceEventHandler
	removed bool
}

func (m *manualInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	m.handler = h
	return nil, nil
}

func (m *manualInformer) RemoveEventHandler(toolscache.ResourceEventHandlerRegistration) error {
	m.removed = true
	return nil
}

func (m *manualInformer) send(e change.Event) { m.handler.(change.Handler).OnChange(e) }

func listen(ctx context.Context, t *testing.T, h handler.EventHandler, predicates ...predicate.Predicate) (*manualInformer, requests) {
	t.Helper()
	informer, q := &manualInformer{}, queue.New[reconcile.Request]("")
	if err := (&source.Informer{Informer: informer, Handler: h, Predicates: predicates}).Start(ctx, q); err != nil {
		t.Fatal(err)
	}
	return informer, q
}

// packed is an undecoded Pod that notes whether it was decoded.
type packed struct {
	name            string
	generation      int64
	broken, decoded bool
}

func (p *packed) Key() types.NamespacedName { return types.NamespacedName{Name: p.name} }
func (p *packed) UID() types.UID            { return "" }
func (p *packed) ResourceVersion() string   { return fmt.Sprint(p.generation) }

func (p *packed) Metadata() runtime.Object {
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: "node"}}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: p.name, Generation: p.generation, ResourceVersion: p.ResourceVersion(), OwnerReferences: owners}}
}

func (p *packed) Whole() (runtime.Object, error) {
	p.decoded = true
	if p.broken {
		return nil, errors.New("undecodable")
	}
	return p.Metadata(), nil
}

type embedsHandler struct {
	handler.EnqueueRequestForObject
}

func TestObjectsAreDecodedOnlyForUserCode(t *testing.T) {
	var generation predicate.Predicate = predicate.GenerationChangedPredicate{}
	users := predicate.NewPredicateFuncs(func(client.Object) bool { return true })
	object := &handler.EnqueueRequestForObject{}
	for name, c := range map[string]struct {
		handler   handler.EventHandler
		predicate predicate.Predicate
		decodes   bool
	}{
		"object":           {object, generation, false},
		"owner":            {handler.EnqueueRequestForOwner(scheme.Scheme, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), &corev1.Node{}), predicate.Or(generation), false},
		"user's predicate": {object, predicate.And(generation, users), true},
		"user's handler":   {&embedsHandler{}, generation, true},
		"map function":     {handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return make([]reconcile.Request, 1) }), generation, true},
	} {
		informer, q := listen(t.Context(), t, c.handler, c.predicate)
		before, after := &packed{generation: 1}, &packed{generation: 2}
		informer.send(change.Event{Old: before, New: after})
		if before.decoded != c.decodes || after.decoded != c.decodes || q.Len() != 1 {
			t.Errorf("%s: decoded %t and %t, and queued %d keys", name, before.decoded, after.decoded, q.Len())
		}
	}
}

func TestUndecodableObjectSkipsOnlyUserPredicates(t *testing.T) {
	never := predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	informer, q := listen(t.Context(), t, &handler.EnqueueRequestForObject{}, never, predicate.GenerationChangedPredicate{})
	informer.send(change.Event{New: &packed{name: "sound"}})
	informer.send(change.Event{Old: &packed{name: "same", broken: true}, New: &packed{name: "same", broken: true}})
	informer.send(change.Event{Old: &packed{name: "mended", broken: true}, New: &packed{name: "mended", generation: 1}})
	informer.send(change.Event{Old: &packed{name: "broken"}, New: &packed{name: "broken", broken: true, generation: 1}})
	informer.send(change.Event{Old: &packed{name: "deleted", broken: true}})
	if got, want := drain(q), []string{"broken", "deleted"}; !slices.Equal(got, want) {
		t.Errorf("queued %v, want %v", got, want)
	}
}

func TestPanickingPredicateGetsTheEventAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(chan string, 10)
		ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { lines <- line }, funcr.Options{}))
		before, _ := metrictest.Sum(t, "vane_source_panics_total", "kind=Pod")
		readyAt := time.Now().Add(20 * time.Millisecond)
		informer, q := listen(ctx, t, &handler.EnqueueRequestForObject{}, predicate.NewPredicateFuncs(func(obj client.Object) bool {
			if obj.GetName() == "early" && time.Now().Before(readyAt) {
				panic("not ready")
			}
			return true
		}))
		informer.send(change.Event{New: &packed{name: "early"}})
		informer.send(change.Event{New: &packed{name: "other"}})
		time.Sleep(time.Second)
		if got, want := drain(q), []string{"other", "early"}; !slices.Equal(got, want) {
			t.Errorf("queued %v, want %v", got, want)
		}
		metrictest.Expect(t, before+2, "vane_source_panics_total", "kind=Pod")
		if line := <-lines; !strings.Contains(line, "not ready") || !strings.Contains(line, "informer_test.go") {
			t.Errorf("logged %s", line)
		}
	})
}

func TestClientGoCallsBecomeEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		ctx, cancel := context.WithCancel(t.Context())
		informer, _ := listen(ctx, t, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, _ requests) {
				got = append(got, fmt.Sprint("initial ", e.IsInInitialList))
			},
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requests) {
				got = append(got, fmt.Sprint("missed ", e.DeleteStateUnknown))
			},
		})
		informer.handler.OnAdd(&corev1.Pod{}, true)
		informer.handler.OnAdd("no object", false)
		informer.handler.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: &corev1.Pod{}})
		informer.handler.OnDelete(toolscache.DeletedFinalStateUnknown{})
		informer.handler.OnDelete(&corev1.Pod{})
		if want := []string{"initial true", "missed true", "missed false"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		cancel()
		synctest.Wait()
		if !informer.removed {
			t.Error("the handler stayed registered after its context ended")
		}
	})
}
