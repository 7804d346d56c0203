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
	// alwaysWithOpts sends all creates and updates through addAt, and not only those that have a priority.
	alwaysWithOpts bool
}

func (m *mapped[object, request]) ReadsOnlyMetadata() metaonly.Answer { return m.onlyMetadata }

func (m *mapped[object, request]) Create(ctx context.Context, e event.TypedCreateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	m.addChanged(q, createPriority(e), m.keysOf(ctx, e.Object))
}

func (m *mapped[object, request]) Update(ctx context.Context, e event.TypedUpdateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	// Copied, since a map function may return a slice that it uses again.
	keys := append(make([]request, 0, 2), m.keysOf(ctx, e.ObjectOld)...)
	m.addChanged(q, updatePriority(e), append(keys, m.keysOf(ctx, e.ObjectNew)...))
}

func (m *mapped[object, request]) Delete(ctx context.Context, e event.TypedDeleteEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	eachDistinct(m.keysOf(ctx, e.Object), q.Add)
}

func (m *mapped[object, request]) Generic(ctx context.Context, e event.TypedGenericEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	eachDistinct(m.keysOf(ctx, e.Object), q.Add)
}

// addChanged adds the keys of a create or an update.
func (m *mapped[object, request]) addChanged(q workqueue.TypedRateLimitingInterface[request], priority *int, keys []request) {
	if priority == nil && !m.alwaysWithOpts {
		eachDistinct(keys, q.Add)
	} else {
		eachDistinct(keys, func(key request) { addAt(q, priority, key) })
	}
}

// eachDistinct adds each key once. The queue would merge two adds only if no
// worker took the key between them.
func eachDistinct[request comparable](keys []request, add func(request)) {
	added := map[request]bool{}
	for _, key := range keys {
		if !added[key] {
			added[key] = true
			add(key)
		}
	}
}
