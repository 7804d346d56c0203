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

// createPriority returns the default priority of the keys of a create, which may be nil.
func createPriority[object any](e event.TypedCreateEvent[object]) *int {
	return schedule.PriorityOf(change.Event{InitialList: e.IsInInitialList})
}

// updatePriority returns the default priority of the keys of an update, which may be nil.
func updatePriority[object any](e event.TypedUpdateEvent[object]) *int {
	before, hasBefore := any(e.ObjectOld).(metav1.Object)
	after, hasAfter := any(e.ObjectNew).(metav1.Object)
	resync := hasBefore && hasAfter && !nilable.IsNil(before) && !nilable.IsNil(after) &&
		before.GetResourceVersion() == after.GetResourceVersion()
	return schedule.PriorityOf(change.Event{Resync: resync})
}

// addAt adds key through AddWithOpts, if q has that. It does so even without a priority, as
// controller-runtime's handlers do: a user's queue may override only that method.
func addAt[request comparable](q workqueue.TypedRateLimitingInterface[request], priority *int, key request) {
	if prioritized, ok := q.(queue.Queue[request]); ok {
		defaulted[request]{prioritized, priority}.Add(key)
	} else {
		q.Add(key)
	}
}

// forFunc returns the queue for a function of TypedFuncs. Its adds reach q as those of addAt do. An event
// with neither an object nor a priority gets q itself, since the function may rely on its type.
func forFunc[object any, request comparable](q workqueue.TypedRateLimitingInterface[request], subject object, priority *int) workqueue.TypedRateLimitingInterface[request] {
	_, isObject := any(subject).(client.Object)
	if prioritized, ok := q.(queue.Queue[request]); ok && (isObject || priority != nil) {
		return defaulted[request]{prioritized, priority}
	}
	return q
}

// defaulted is a queue with a default priority, which may be nil.
type defaulted[request comparable] struct {
	queue.Queue[request]
	priority *int
}

func (q defaulted[request]) Add(key request) { q.AddWithOpts(queue.AddOpts{}, key) }

func (q defaulted[request]) AddAfter(key request, delay time.Duration) {
	q.AddWithOpts(queue.AddOpts{After: delay}, key)
}

func (q defaulted[request]) AddRateLimited(key request) {
	q.AddWithOpts(queue.AddOpts{RateLimited: true}, key)
}

func (q defaulted[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	if o.Priority == nil && q.priority != nil {
		o.Priority = new(*q.priority) // the user's queue may change it
	}
	q.Queue.AddWithOpts(o, keys...)
}
