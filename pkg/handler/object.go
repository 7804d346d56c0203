package handler

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// EnqueueRequestForObject is a [TypedEnqueueRequestForObject] for any kind of object.
type EnqueueRequestForObject = TypedEnqueueRequestForObject[client.Object]

// TypedEnqueueRequestForObject queues the key of the object that an event is about.
type TypedEnqueueRequestForObject[object client.Object] struct{}

// Create queues the new object.
func (h *TypedEnqueueRequestForObject[object]) Create(ctx context.Context, e event.TypedCreateEvent[object], q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	if key, ok := keyOf(ctx, e.Object); ok {
		addAt(q, createPriority(e), key)
	}
}

// Update queues the changed object.
func (h *TypedEnqueueRequestForObject[object]) Update(ctx context.Context, e event.TypedUpdateEvent[object], q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	obj := e.ObjectNew
	if nilable.IsNil(obj) {
		obj = e.ObjectOld
	}
	if key, ok := keyOf(ctx, obj); ok {
		addAt(q, updatePriority(e), key)
	}
}

// Delete queues the deleted object.
func (h *TypedEnqueueRequestForObject[object]) Delete(ctx context.Context, e event.TypedDeleteEvent[object], q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	if key, ok := keyOf(ctx, e.Object); ok {
		q.Add(key)
	}
}

// Generic queues the event's object.
func (h *TypedEnqueueRequestForObject[object]) Generic(ctx context.Context, e event.TypedGenericEvent[object], q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	if key, ok := keyOf(ctx, e.Object); ok {
		q.Add(key)
	}
}

func keyOf(ctx context.Context, obj client.Object) (key reconcile.Request, ok bool) {
	if nilable.IsNil(obj) {
		log.FromContext(ctx).Error(nil, "Ignoring an event that has no object")
		return key, false
	}
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(obj)}, true
}
