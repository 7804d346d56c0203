package handler_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
)

type requests = workqueue.TypedRateLimitingInterface[reconcile.Request]

// queued returns the keys that act adds, each as key@priority.
func queued(act func(requests)) string {
	q := queue.New[reconcile.Request]("")
	act(q)
	var keys []string
	for q.Len() > 0 {
		key, priority, _ := q.GetWithPriority()
		keys = append(keys, fmt.Sprintf("%s@%d", key, priority))
	}
	return strings.Join(keys, " ")
}

func pod(version string, owners ...metav1.OwnerReference) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "x", ResourceVersion: version, OwnerReferences: owners}}
}

func owner(apiVersion, kind, name string, controller bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, Controller: &controller}
}

func forOwner(ownerType client.Object, opts ...handler.OwnerOption) handler.EventHandler {
	return handler.EnqueueRequestForOwner(scheme.Scheme, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), ownerType, opts...)
}

func TestUnchangedObjectsGetLowPriority(t *testing.T) {
	ctx, ref := t.Context(), owner("apps/v1", "ReplicaSet", "x", true)
	v1, v2 := pod("1", ref), pod("2", ref)
	key := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(v1)}
	for name, h := range map[string]handler.EventHandler{
		"object":  &handler.EnqueueRequestForObject{},
		"owner":   forOwner(&appsv1.ReplicaSet{}),
		"map":     handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{key} }),
		"wrapped": handler.WithLowPriorityWhenUnchanged[client.Object, reconcile.Request](fixed{key}),
	} {
		got := []string{
			queued(func(q requests) { h.Create(ctx, event.CreateEvent{Object: v1, IsInInitialList: true}, q) }),
			queued(func(q requests) { h.Update(ctx, event.UpdateEvent{ObjectOld: v1, ObjectNew: v1}, q) }),
			queued(func(q requests) { h.Create(ctx, event.CreateEvent{Object: v1}, q) }),
			queued(func(q requests) { h.Update(ctx, event.UpdateEvent{ObjectOld: v1, ObjectNew: v2}, q) }),
			queued(func(q requests) { h.Delete(ctx, event.DeleteEvent{Object: v2}, q) }),
			queued(func(q requests) { h.Generic(ctx, event.GenericEvent{Object: v2}, q) }),
		}
		if want := "[ns/x@-100 ns/x@-100 ns/x@0 ns/x@0 ns/x@0 ns/x@0]"; fmt.Sprint(got) != want {
			t.Errorf("%s: queued %v, want %s", name, got, want)
		}
	}
}

// fixed adds one key, whatever happens.
type fixed struct{ key reconcile.Request }

func (f fixed) Create(_ context.Context, _ event.CreateEvent, q requests)   { q.Add(f.key) }
func (f fixed) Update(_ context.Context, _ event.UpdateEvent, q requests)   { q.AddAfter(f.key, 0) }
func (f fixed) Delete(_ context.Context, _ event.DeleteEvent, q requests)   { q.Add(f.key) }
func (f fixed) Generic(_ context.Context, _ event.GenericEvent, q requests) { q.Add(f.key) }

func TestOwnersAreMatchedByGroupAndKind(t *testing.T) {
	e := event.UpdateEvent{
		ObjectOld: pod("1", owner("apps/v1", "ReplicaSet", "former", true)),
		ObjectNew: pod("2", owner("apps/v9", "ReplicaSet", "boss", true), owner("apps/v1", "ReplicaSet", "friend", false),
			owner("other.io/v1", "ReplicaSet", "stranger", false), owner("v1", "Node", "node", false)),
	}
	for want, h := range map[string]handler.EventHandler{
		"ns/former@0 ns/boss@0 ns/friend@0": forOwner(&appsv1.ReplicaSet{}),
		"ns/former@0 ns/boss@0":             forOwner(&appsv1.ReplicaSet{}, handler.OnlyControllerOwner()),
		"/node@0":                           forOwner(&corev1.Node{}),
	} {
		if got := queued(func(q requests) { h.Update(t.Context(), e, q) }); got != want {
			t.Errorf("queued %q, want %q", got, want)
		}
	}
}

func TestOnlyTheFirstControllerCounts(t *testing.T) {
	h, second := forOwner(&appsv1.ReplicaSet{}, handler.OnlyControllerOwner()), owner("apps/v1", "ReplicaSet", "second", true)
	for kind, want := range map[string]string{"ReplicaSet": "ns/first@0", "Deployment": ""} {
		e := event.CreateEvent{Object: pod("1", owner("apps/v1", "ReplicaSet", "friend", false), owner("apps/v1", kind, "first", true), second)}
		if got := queued(func(q requests) { h.Create(t.Context(), e, q) }); got != want {
			t.Errorf("behind a %s, queued %q, want %q", kind, got, want)
		}
	}
}

func TestMalformedOwnerIsLoggedAndHidesNoOther(t *testing.T) {
	var logged string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	e := event.CreateEvent{Object: pod("1", owner("apps/v1/extra", "ReplicaSet", "bad", false), owner("apps/v1", "ReplicaSet", "good", false))}
	got := queued(func(q requests) { forOwner(&appsv1.ReplicaSet{}).Create(ctx, e, q) })
	if got != "ns/good@0" || !strings.Contains(logged, "apps/v1/extra") {
		t.Errorf("queued %q, and logged %q", got, logged)
	}
}

func TestUnregisteredOwnerTypeIsNamed(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "*v1.Node") {
			t.Errorf("panicked with %q", got)
		}
	}()
	handler.EnqueueRequestForOwner(runtime.NewScheme(), nil, &corev1.Node{})
}

func TestEventsWithoutObjectsOrFunctionsQueueNothing(t *testing.T) {
	for _, h := range []handler.EventHandler{&handler.EnqueueRequestForObject{}, forOwner(&corev1.Node{}), handler.Funcs{}} {
		got := queued(func(q requests) {
			h.Create(t.Context(), event.CreateEvent{}, q)
			h.Update(t.Context(), event.UpdateEvent{}, q)
			h.Delete(t.Context(), event.DeleteEvent{Object: (*corev1.Pod)(nil)}, q)
			h.Generic(t.Context(), event.GenericEvent{}, q)
		})
		if got != "" {
			t.Errorf("%T queued %q", h, got)
		}
	}
}
