package schedule

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/backoff"
)

// DefaultBackoff is that of a key in a queue without a rate limiter.
var DefaultBackoff = backoff.Doubling{First: 5 * time.Millisecond, Limit: 1000 * time.Second}

// AddOpts says when a key becomes ready, and how urgent it is then.
type AddOpts struct {
	// After delays the key.
	After time.Duration
	// RateLimited counts a failure, and delays the key by its back-off, or by After
	// if that is set and shorter.
	RateLimited bool
	// Priority is higher for more urgent keys. Nil means zero.
	Priority *int
}

// Meter is told what a queue does, under the queue's lock.
type Meter interface {
	Added()
	Retried()
	Taken(waited time.Duration)
	Finished(worked time.Duration)

	// Start is called once, without the lock, and so is stop when the queue shuts down.
	// inspect calls its argument under the lock.
	Start(inspect func(func(Gauges))) (stop func())
}

// QueueOptions configures a Queue.
type QueueOptions[K comparable] struct {
	// RateLimiter, if set, counts failures and replaces DefaultBackoff.
	RateLimiter workqueue.TypedRateLimiter[K]
	// IgnorePriorities gives all keys the priority zero.
	IgnorePriorities bool
	Meter            Meter
	// Log gets a line at verbosity 5 for each key that GetWithPriority hands out.
	Log logr.Logger
}

// Queue is a table with a lock and a clock. Package queue states its guarantees. S is what
// else is kept for each key.
type Queue[K, S comparable] struct {
	options   QueueOptions[K]
	start     time.Time
	stopMeter func()
	// failing counts the entries with failures. It spares Forget the lock after most successes.
	failing atomic.Int64

	mu      sync.Mutex
	table   table[K, S]
	hasWork sync.Cond // signalled for each entry that becomes ready
	drained sync.Cond // signalled when nothing runs any more, once stopped

	timer    *time.Timer   // nil until a key is delayed
	timerDue time.Duration // zero unless it is set; then no later than the first delayed key's
}

// NewQueue returns an empty queue. It has no goroutine.
func NewQueue[K, S comparable](options QueueOptions[K]) *Queue[K, S] {
	options.Log = options.Log.V(5)
	q := &Queue[K, S]{options: options, start: time.Now(), table: table[K, S]{ready: newReadySet[K, S]()}}
	q.hasWork.L, q.drained.L = &q.mu, &q.mu
	q.stopMeter = options.Meter.Start(func(see func(Gauges)) {
		q.mu.Lock()
		defer q.mu.Unlock()
		see(q.table.gauges(q.now()))
	})
	return q
}

// now reads only the monotonic clock, which costs half as much as time.Now.
func (q *Queue[K, S]) now() time.Duration { return time.Since(q.start) }

// notify wakes the workers and sets the timer after a change of the table. The caller holds mu.
func (q *Queue[K, S]) notify(now time.Duration) {
	t := &q.table
	for ; t.readied > 0; t.readied-- {
		q.options.Meter.Added()
		q.hasWork.Signal()
	}
	if len(t.delayed) == 0 || q.timerDue != 0 && q.timerDue <= t.delayed[0].due {
		return
	}
	q.timerDue = t.delayed[0].due
	if q.timer == nil {
		q.timer = time.AfterFunc(q.timerDue-now, q.advance)
	} else {
		q.timer.Reset(q.timerDue - now)
	}
}

func (q *Queue[K, S]) advance() {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	q.timerDue = 0
	q.table.advance(now)
	q.notify(now)
}

// Add queues key.
func (q *Queue[K, S]) Add(key K) { q.AddWithOpts(AddOpts{}, key) }

// AddAfter queues key after a delay.
func (q *Queue[K, S]) AddAfter(key K, delay time.Duration) { q.AddWithOpts(AddOpts{After: delay}, key) }

// AddRateLimited counts a failure, and queues key after its back-off.
func (q *Queue[K, S]) AddRateLimited(key K) { q.AddWithOpts(AddOpts{RateLimited: true}, key) }

// AddWithOpts queues keys with a delay, back-off or priority.
func (q *Queue[K, S]) AddWithOpts(o AddOpts, keys ...K) {
	for _, key := range keys {
		hash, limit, now := hashOf(key), q.askLimiter(key, o), q.now()
		q.mu.Lock()
		e := q.table.entry(key, hash)
		q.add(e, o, limit, now)
		q.table.tidy(e)
		q.mu.Unlock()
	}
}

// askLimiter returns the back-off that the user's rate limiter gives key, if o needs one.
func (q *Queue[K, S]) askLimiter(key K, o AddOpts) time.Duration {
	if !o.RateLimited || q.options.RateLimiter == nil {
		return 0
	}
	return q.options.RateLimiter.When(key)
}

// add is called with mu held, and with askLimiter's answer.
func (q *Queue[K, S]) add(e *entry[K, S], o AddOpts, limit, now time.Duration) {
	if o.RateLimited && q.options.RateLimiter == nil {
		limit = DefaultBackoff.Delay(int(e.failures))
		if e.failures++; e.failures == 1 {
			q.failing.Add(1)
		}
	}
	if o.RateLimited && (o.After <= 0 || limit < o.After) {
		o.After = limit
	}
	if o.RateLimited || o.After > 0 {
		q.options.Meter.Retried()
	}
	priority := 0
	if o.Priority != nil && !q.options.IgnorePriorities {
		priority = *o.Priority
	}
	q.table.add(e, priority, o.After, now)
	q.notify(now)
}

// Get waits for a key. Done must follow.
func (q *Queue[K, S]) Get() (key K, shutdown bool) {
	key, _, shutdown = q.GetWithPriority()
	return key, shutdown
}

// GetWithPriority is Get that also tells the priority that the key had.
func (q *Queue[K, S]) GetWithPriority() (key K, priority int, shutdown bool) {
	q.mu.Lock()
	if !q.awaitReady() {
		q.mu.Unlock()
		return key, 0, true
	}
	e, waited := q.table.take(q.now())
	q.options.Meter.Taken(waited)
	key, priority = e.key, e.priority
	q.mu.Unlock()

	if log := q.options.Log; log.Enabled() {
		log.Info("Handing out a key", "key", key, "priority", priority, "waited", waited)
	}
	return key, priority, false
}

// awaitReady reports false if no entry will be ready any more. The caller holds mu.
func (q *Queue[K, S]) awaitReady() bool {
	for q.table.ready.len == 0 && !q.table.stopped {
		q.hasWork.Wait()
	}
	return q.table.ready.len > 0
}

// Done says that the worker has finished with key.
func (q *Queue[K, S]) Done(key K) {
	now := q.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.table.findRunning(key); e != nil {
		q.done(e, now)
	}
}

// done is called with mu held. e must not be used afterwards.
func (q *Queue[K, S]) done(e *entry[K, S], now time.Duration) {
	if e.place == running {
		q.options.Meter.Finished(q.table.done(e, now))
		q.notify(now)
	}
	q.table.tidy(e)
	if q.table.stopped && len(q.table.running) == 0 {
		q.drained.Broadcast()
	}
}

// Forget resets key's failures.
func (q *Queue[K, S]) Forget(key K) {
	if limiter := q.options.RateLimiter; limiter != nil {
		limiter.Forget(key)
	}
	if q.failing.Load() == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.table.entries.find(key, hashOf(key)); e != nil && e.failures > 0 {
		e.failures = 0
		q.failing.Add(-1)
		q.table.tidy(e)
	}
}

// NumRequeues returns key's failures.
func (q *Queue[K, S]) NumRequeues(key K) int {
	if limiter := q.options.RateLimiter; limiter != nil {
		return limiter.NumRequeues(key)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.table.entries.find(key, hashOf(key)); e != nil {
		return int(e.failures)
	}
	return 0
}

// Len counts the keys that a worker could take now.
func (q *Queue[K, S]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.table.ready.len
}

// ShuttingDown reports whether ShutDown was called.
func (q *Queue[K, S]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.table.stopped
}

// ShutDown drops the delayed keys and all later ones. Get still hands out those that are due.
func (q *Queue[K, S]) ShutDown() {
	q.mu.Lock()
	first := !q.table.stopped
	q.table.stop(q.now())
	if q.timer != nil {
		q.timer.Stop()
	}
	q.hasWork.Broadcast()
	q.mu.Unlock()
	if first {
		q.stopMeter()
	}
}

// ShutDownWithDrain is ShutDown that also waits until no worker has a key.
func (q *Queue[K, S]) ShutDownWithDrain() {
	q.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.table.running) > 0 {
		q.drained.Wait()
	}
}
