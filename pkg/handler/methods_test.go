package handler_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllertest"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// spy is a queue of the user's that notes by which methods it gets keys, and drops them.
type spy struct {
	queue.Queue[reconcile.Request]
	calls chan string
}

func (s spy) Add(reconcile.Request)                           { s.calls <- "Add" }
func (s spy) AddAfter(reconcile.Request, time.Duration)       { s.calls <- "AddAfter" }
func (s spy) AddWithOpts(queue.AddOpts, ...reconcile.Request) { s.calls <- "AddWithOpts" }

func TestQueueOfTheUsersIsCalledAsByControllerRuntime(t *testing.T) {
	toOneKey := func(context.Context, client.Object) []reconcile.Request { return make([]reconcile.Request, 1) }
	delaying := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q requests) { q.AddAfter(reconcile.Request{}, time.Hour) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q requests) { q.Add(reconcile.Request{}) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q requests) { q.AddAfter(reconcile.Request{}, time.Hour) },
	}
	for name, c := range map[string]struct {
		handler handler.EventHandler
		want    string // for a create, an update and a delete
	}{
		"object": {&handler.EnqueueRequestForObject{}, "AddWithOpts AddWithOpts Add"},
		"owner":  {forOwner(&appsv1.ReplicaSet{}), "AddWithOpts AddWithOpts Add"},
		"map":    {handler.EnqueueRequestsFromMapFunc(toOneKey), "Add Add Add"},
		"funcs":  {delaying, "AddWithOpts AddWithOpts AddAfter"},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := spy{queue.New[reconcile.Request](""), make(chan string, 10)}
			ref := owner("apps/v1", "ReplicaSet", "x", true)
			v1, v2 := pod("1", ref), pod("2", ref)
			expect := func(how string) {
				synctest.Wait()
				var calls []string
				for len(q.calls) > 0 {
					calls = append(calls, <-q.calls)
				}
				if got := strings.Join(calls, " "); got != c.want {
					t.Errorf("%s, %s: the calls are %q, want %q", name, how, got, c.want)
				}
			}

			c.handler.Create(t.Context(), event.CreateEvent{Object: v1}, q)
			c.handler.Update(t.Context(), event.UpdateEvent{ObjectOld: v1, ObjectNew: v2}, q)
			c.handler.Delete(t.Context(), event.DeleteEvent{Object: v2}, q)
			expect("alone")

			informer := controllertest.NewFakeInformer(controllertest.Synced)
			start(t, q, &source.Informer{Informer: informer, Handler: c.handler})
			informer.Add(v1)
			informer.Update(v1, v2)
			informer.Delete(v2)
			expect("in a controller")
		})
	}
}

func TestFuncsGetTheUsersOwnQueueForAnEventWithoutAnObject(t *testing.T) {
	var got []requests
	h := handler.TypedFuncs[string, reconcile.Request]{
		CreateFunc: func(_ context.Context, _ event.TypedCreateEvent[string], q requests) { got = append(got, q) },
		UpdateFunc: func(_ context.Context, _ event.TypedUpdateEvent[string], q requests) { got = append(got, q) },
	}
	own := &spy{}
	h.Create(t.Context(), event.TypedCreateEvent[string]{Object: "a"}, own)
	h.Update(t.Context(), event.TypedUpdateEvent[string]{ObjectOld: "a", ObjectNew: "b"}, own)
	if !slices.Equal(got, []requests{own, own}) {
		t.Errorf("they got %#v", got)
	}
}

// start runs a controller with a queue and a source until the test ends.
func start(t *testing.T, q requests, src source.Source) {
	c, err := controller.NewUnmanaged(t.Name(), controller.Options{
		Reconciler: reconcile.Func(nil),
		NewQueue:   func(string, workqueue.TypedRateLimiter[reconcile.Request]) requests { return q },
	})
	if err == nil {
		err = c.Watch(src)
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if err := c.Start(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	synctest.Wait()
}
