package builder_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// newForbidden has the Secret "w", and a server that forbids Secrets until the tap is cleared.
//
// Its test must run alone. A read that fails outside a reconcile leads to a replay for every source of
// the process that is handling an event, and so to runs that another test doesn't expect.
func newForbidden(t *testing.T) *tapped {
	t.Chdir(".") // panics in a parallel test
	s := newTapped(t, cache.Options{})
	s.must(s.other.Create(t.Context(), &corev1.Secret{ObjectMeta: s.meta("w")}))
	s.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/secrets") {
			return faultproxy.Refuse(req, apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("RBAC is not ready")).ErrStatus)
		}
		return server.RoundTrip(req)
	})
	return s
}

func (s *tapped) toSecrets(ctx context.Context, _ client.Object) (keys []reconcile.Request) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // or it would wait for the permission
	defer cancel()
	var list corev1.SecretList
	if err := s.GetClient().List(ctx, &list); err != nil {
		s.note("the read failed")
	}
	for _, secret := range list.Items {
		keys = append(keys, reconcile.Request{NamespacedName: s.key(secret.Name)})
	}
	return keys
}

func TestAReadThatIsRefusedLosesNoWakeUp(t *testing.T) {
	for name, watch := range map[string]func(*tapped, *builder.Builder){
		"in a map function": func(s *tapped, b *builder.Builder) {
			b.Watches(&testapi.Widget{}, handler.EnqueueRequestsFromMapFunc(s.toSecrets))
		},
		"in a predicate": func(s *tapped, b *builder.Builder) {
			b.For(&testapi.Widget{}).WithEventFilter(predicate.NewPredicateFuncs(func(obj client.Object) bool {
				return len(s.toSecrets(context.Background(), obj)) > 0
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newForbidden(t)
			b := builder.ControllerManagedBy(s).Named(s.namespace)
			watch(s, b)
			s.must(b.Complete(s))
			s.put("w", "red", "1")
			s.await("the read failed")
			s.tap.Handle(nil)
			s.await("ran w")
		})
	}
}

func TestAReplayKeepsItsPlaceAmongTheEvents(t *testing.T) {
	const objects = 30
	s := newForbidden(t)
	for i := range objects {
		s.create(&corev1.ConfigMap{}, fmt.Sprint("c", i), "", false)
	}
	deleted, creates, known := make(chan struct{}), 0, map[string]bool{}
	book := handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, _ requests) {
			if creates++; creates == objects+1 {
				s.note("replaying")
				select {
				case <-deleted:
				case <-ctx.Done():
				}
			}
			if known[e.Object.GetName()] = true; e.Object.GetName() == "bell" {
				s.note(fmt.Sprintf("it knows %d after %d creates", len(known), creates))
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requests) { delete(known, e.Object.GetName()) },
	}
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).Watches(&corev1.ConfigMap{}, book).
		Watches(&testapi.Widget{}, handler.EnqueueRequestsFromMapFunc(s.toSecrets)).Complete(s))
	s.await("Starting workers")
	s.put("w", "red", "1")
	s.await("the read failed")
	s.tap.Handle(nil)
	s.await("replaying")

	s.must(s.other.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(s.namespace)))
	s.must(s.other.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.meta("bell")}))
	testenv.Eventually(t, "the cache to have it all", func() bool { return s.GetClient().Get(t.Context(), s.key("bell"), &corev1.ConfigMap{}) == nil })
	close(deleted)
	s.await(fmt.Sprintf("it knows 1 after %d creates", 2*objects+1))
}

func TestAControllerThatAHandlerStartsHearsOfHolesInItsLists(t *testing.T) {
	t.Parallel()
	s := newTapped(t, cache.Options{})
	s.put("bad", "red", "plenty")
	inner, err := controller.NewUnmanaged(s.namespace+"-inner", controller.Options{
		Reconciler: reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			s.note(fmt.Sprint("the List gave ", s.GetClient().List(ctx, &testapi.WidgetList{})))
			return reconcile.Result{}, nil
		}),
	})
	s.must(err)
	s.must(inner.Watch(source.Kind[client.Object](s.GetCache(), &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{})))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	s.must(builder.ControllerManagedBy(s).Named(s.namespace).Watches(&corev1.ConfigMap{}, handler.Funcs{
		CreateFunc: func(ctx context.Context, _ event.CreateEvent, _ requests) {
			running.Go(func() { s.note(fmt.Sprint("it stopped with ", inner.Start(ctx))) })
		},
	}).Complete(s))
	s.create(&corev1.ConfigMap{}, "c", "", false)
	s.await("the List gave the list leaves out 1")
}
