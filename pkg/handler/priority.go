package handler

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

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

func isResync[object any](e event.TypedUpdateEvent[object]) bool {
	before, hasBefore := any(e.ObjectOld).(metav1.Object)
	after, hasAfter := any(e.ObjectNew).(metav1.Object)
	return hasBefore && hasAfter && !nilable.IsNil(before) && !nilable.IsNil(after) &&
		before.GetResourceVersion() == after.GetResourceVersion()
}

func lowerIf[request comparable](unchanged bool, q workqueue.TypedRateLimitingInterface[request]) workqueue.TypedRateLimitingInterface[request] {
	if !unchanged {
		return q
	}
	if prioritized, ok := q.(queue.Queue[request]); ok {
		return lowQueue[request]{prioritized}
	}
	return q
}

// lowQueue is a view of a queue in which the default priority is LowPriority.
type lowQueue[request comparable] struct {
	queue.Queue[request]
}

func (q lowQueue[request]) Add(key request) { q.AddWithOpts(queue.AddOpts{}, key) }

func (q lowQueue[request]) AddAfter(key request, delay time.Duration) {
	q.AddWithOpts(queue.AddOpts{After: delay}, key)
}

func (q lowQueue[request]) AddRateLimited(key request) {
	q.AddWithOpts(queue.AddOpts{RateLimited: true}, key)
}

func (q lowQueue[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	if o.Priority == nil {
		o.Priority = new(LowPriority)
	}
	q.Queue.AddWithOpts(o, keys...)
}
