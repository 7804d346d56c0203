package handler

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/queue"
)

// LowPriority is the priority of keys from the initial list and from resyncs.
const LowPriority = queue.LowPriority

// WithLowPriorityWhenUnchanged makes a handler of your own type add keys at
// [LowPriority] for the initial list and resyncs, if the queue has priorities.
func WithLowPriorityWhenUnchanged[object client.Object, request comparable](h TypedEventHandler[object, request]) TypedEventHandler[object, request] {
	return TypedFuncs[object, request]{CreateFunc: h.Create, UpdateFunc: h.Update, DeleteFunc: h.Delete, GenericFunc: h.Generic}
}

// forCreate returns q with the default priority of the keys of a create.
func forCreate[object any, request comparable](e event.TypedCreateEvent[object], q workqueue.TypedRateLimitingInterface[request]) workqueue.TypedRateLimitingInterface[request] {
	return withDefault(schedule.PriorityOf(change.Event{InitialList: e.IsInInitialList}), q)
}

// forUpdate returns q with the default priority of the keys of an update.
func forUpdate[object any, request comparable](e event.TypedUpdateEvent[object], q workqueue.TypedRateLimitingInterface[request]) workqueue.TypedRateLimitingInterface[request] {
	before, hasBefore := any(e.ObjectOld).(metav1.Object)
	after, hasAfter := any(e.ObjectNew).(metav1.Object)
	resync := hasBefore && hasAfter && !nilable.IsNil(before) && !nilable.IsNil(after) &&
		before.GetResourceVersion() == after.GetResourceVersion()
	return withDefault(schedule.PriorityOf(change.Event{Resync: resync}), q)
}

func withDefault[request comparable](priority *int, q workqueue.TypedRateLimitingInterface[request]) workqueue.TypedRateLimitingInterface[request] {
	if priority == nil {
		return q
	}
	if prioritized, ok := q.(queue.Queue[request]); ok {
		return defaulted[request]{prioritized, *priority}
	}
	return q
}

// defaulted is a queue with another default priority.
type defaulted[request comparable] struct {
	queue.Queue[request]
	priority int
}

func (q defaulted[request]) Add(key request) { q.AddWithOpts(queue.AddOpts{}, key) }

func (q defaulted[request]) AddAfter(key request, delay time.Duration) {
	q.AddWithOpts(queue.AddOpts{After: delay}, key)
}

func (q defaulted[request]) AddRateLimited(key request) {
	q.AddWithOpts(queue.AddOpts{RateLimited: true}, key)
}

func (q defaulted[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	if o.Priority == nil {
		o.Priority = new(q.priority)
	}
	q.Queue.AddWithOpts(o, keys...)
}
