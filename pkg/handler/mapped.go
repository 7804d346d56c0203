package handler

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/metaonly"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/reconcile"
)

// MapFunc is a [TypedMapFunc] for any kind of object and the usual keys.
type MapFunc = TypedMapFunc[client.Object, reconcile.Request]

// TypedMapFunc returns the keys that depend on an object.
type TypedMapFunc[object any, request comparable] func(context.Context, object) []request

// EnqueueRequestsFromMapFunc is [TypedEnqueueRequestsFromMapFunc] for any kind of
// object and the usual keys.
func EnqueueRequestsFromMapFunc(fn MapFunc) EventHandler {
	return TypedEnqueueRequestsFromMapFunc(fn)
}

// TypedEnqueueRequestsFromMapFunc queues the keys that fn returns for an event's
// object. For an update it asks about both versions, and queues each key once.
func TypedEnqueueRequestsFromMapFunc[object any, request comparable](fn TypedMapFunc[object, request]) TypedEventHandler[object, request] {
	return &mapped[object, request]{keysOf: fn}
}

type mapped[object any, request comparable] struct {
	keysOf       TypedMapFunc[object, request]
	onlyMetadata metaonly.Answer
}

func (m *mapped[object, request]) ReadsOnlyMetadata() metaonly.Answer { return m.onlyMetadata }

func (m *mapped[object, request]) Create(ctx context.Context, e event.TypedCreateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	addDistinct(forCreate(e, q), m.keysOf(ctx, e.Object))
}

func (m *mapped[object, request]) Update(ctx context.Context, e event.TypedUpdateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	// Copied, since a map function may return a slice that it uses again.
	keys := append(make([]request, 0, 2), m.keysOf(ctx, e.ObjectOld)...)
	addDistinct(forUpdate(e, q), append(keys, m.keysOf(ctx, e.ObjectNew)...))
}

func (m *mapped[object, request]) Delete(ctx context.Context, e event.TypedDeleteEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	addDistinct(q, m.keysOf(ctx, e.Object))
}

func (m *mapped[object, request]) Generic(ctx context.Context, e event.TypedGenericEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	addDistinct(q, m.keysOf(ctx, e.Object))
}

// addDistinct adds each key once. The queue would merge two adds only if no
// worker took the key between them.
func addDistinct[request comparable](q workqueue.TypedRateLimitingInterface[request], keys []request) {
	added := map[request]bool{}
	for _, key := range keys {
		if !added[key] {
			added[key] = true
			q.Add(key)
		}
	}
}
