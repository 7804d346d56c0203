// Package limiter is the default rate limiter of queues and controllers.
package limiter

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/shrink"
)

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 1000 * time.Second
	// maxDoublings takes firstBackoff past maxBackoff, and not past overflow.
	maxDoublings = 20
)

// New returns a limiter under which a key waits 5 ms after its first failure,
// and twice as long after each further one, up to 1000 s.
func New[T comparable]() workqueue.TypedRateLimiter[T] {
	return &limiter[T]{}
}

type limiter[T comparable] struct {
	mu       sync.Mutex
	failures shrink.Map[T, int]
	// anyFailing spares Forget the lock, since it is called after every success.
	anyFailing atomic.Bool
}

func (b *limiter[T]) When(key T) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.failures.Get(key)
	b.failures.Set(key, earlier+1)
	b.anyFailing.Store(true)
	return min(firstBackoff<<min(earlier, maxDoublings), maxBackoff)
}

func (b *limiter[T]) Forget(key T) {
	if !b.anyFailing.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures.Delete(key)
	b.anyFailing.Store(b.failures.Len() > 0)
}

func (b *limiter[T]) NumRequeues(key T) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures.Get(key)
}
