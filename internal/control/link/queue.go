package link

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
)

// Target is where the keys of a controller's source go.
type Target[K comparable] struct {
	*Link
	// Schedule takes a key with its cause.
	Schedule func(K, schedule.Cause, keyqueue.AddOpts)
	// NameOf returns the object that a key names, if any.
	NameOf func(K) types.NamespacedName
	// OnKeysLost has forget called whenever keys have gone to another replica, with a test for those that stay.
	OnKeysLost func(forget func(stays func(K) bool))
}

// Queue is a controller's queue as one source and its handler see it: what they add has a cause.
type Queue[K comparable] struct {
	keyqueue.Interface[K]
	*Target[K]
	cause schedule.Cause
}

// Handling returns the queue for the handler of an event, in place of the one that its source
// was started with. Until done is called, what the handler adds has that cause. priority is the
// one that it would ask for, which a queue of the user's may be unable to pass on.
func Handling[K comparable](
	l *Link, queue workqueue.TypedRateLimitingInterface[K], cause schedule.Cause, priority *int,
) (_ workqueue.TypedRateLimitingInterface[K], done func()) {
	switch own, ok := queue.(*Queue[K]); {
	case ok && cause.Change.Latest() != nil:
		return &Queue[K]{Interface: own.Interface, Target: own.Target, cause: cause}, func() {}
	case ok || l.Source == nil: // there is nothing to tell, or no controller
		return queue, func() {}
	default:
		// The handler may rely on the type of the user's queue, and so gets that itself.
		return queue, l.inFlight.begin(&flight{event: cause.Change, priority: priority})
	}
}

// Wake adds key as Vane's own handlers would.
func (q *Queue[K]) Wake(key K, cause schedule.Cause) {
	cause.Source, cause.Plain = q.Source, cause.Change.New == nil
	q.Schedule(key, cause, keyqueue.AddOpts{Priority: schedule.PriorityOf(cause.Change)})
}

// Add queues key.
func (q *Queue[K]) Add(key K) { q.add(key, true, keyqueue.AddOpts{}) }

// AddAfter queues key after a delay.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.add(key, true, keyqueue.AddOpts{After: delay})
}

// AddRateLimited counts a failure, and queues key after its back-off.
func (q *Queue[K]) AddRateLimited(key K) { q.add(key, true, keyqueue.AddOpts{RateLimited: true}) }

// AddWithOpts queues keys with a delay, back-off or priority.
func (q *Queue[K]) AddWithOpts(o keyqueue.AddOpts, keys ...K) {
	for _, key := range keys {
		q.add(key, false, o)
	}
}

// add takes a key that has come by a plain method, or else by AddWithOpts.
func (q *Queue[K]) add(key K, plain bool, o keyqueue.AddOpts) {
	cause := q.cause
	cause.Plain = plain
	if q.inFlight.used.Load() && cause.Change.Latest() == nil {
		if f := q.match(key, q.NameOf(key)); f != nil {
			cause.Change, cause.Inferred, o.Priority = f.event, true, cmp.Or(o.Priority, f.priority)
		}
	}
	cause.Source = q.Source
	q.Schedule(key, cause, o)
}
