package controllertest

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/reconcile"
)

// Queue is a [TypedQueue] of the usual keys.
type Queue = TypedQueue[reconcile.Request]

// TypedQueue passes a plain queue off as a rate-limiting one. Every key is added
// at once, so a test can look at the queue as soon as its handler has returned:
//
//	keys := &controllertest.Queue{TypedInterface: workqueue.NewTyped[reconcile.Request]()}
type TypedQueue[request comparable] struct {
	workqueue.TypedInterface[request]

	// AddedRateLimitedLock guards AddedRatelimited.
	AddedRateLimitedLock sync.Mutex
	// AddedRatelimited has the key of each call of AddRateLimited, in order.
	AddedRatelimited []any
}

var _ workqueue.TypedRateLimitingInterface[reconcile.Request] = (*Queue)(nil)

// AddAfter adds key now.
func (q *TypedQueue[request]) AddAfter(key request, _ time.Duration) { q.Add(key) }

// AddRateLimited notes key in AddedRatelimited, and adds it now.
func (q *TypedQueue[request]) AddRateLimited(key request) {
	q.note(key)
	q.Add(key)
}

func (q *TypedQueue[request]) note(key request) {
	q.AddedRateLimitedLock.Lock()
	defer q.AddedRateLimitedLock.Unlock()
	q.AddedRatelimited = append(q.AddedRatelimited, key)
}

// NumRequeues is always zero: failures are not counted.
func (*TypedQueue[request]) NumRequeues(request) int { return 0 }

// Forget has no count to reset.
func (*TypedQueue[request]) Forget(request) {}
