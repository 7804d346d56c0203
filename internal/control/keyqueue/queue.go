// Package keyqueue is the work queue: one entry for each key, under one lock.
//
// A table decides when a key is due and which goes next, from its inputs and the time alone.
// [Queue] adds the lock, the clock and the timer. Users get it from queue.New and priorityqueue.New, and
// a controller's scheduler keeps the rest of what it knows of a key in the same entry.
package keyqueue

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

// Options configures a Queue.
type Options[K comparable] struct {
	// RateLimiter, if set, counts failures and replaces DefaultBackoff.
	RateLimiter workqueue.TypedRateLimiter[K]
	// IgnorePriorities gives all keys the priority zero. It implies LikeClientGo.
	IgnorePriorities bool
	// StrictPriorities takes away the one turn in ten that LowPriority gets from the default priority.
	StrictPriorities bool
	// LikeClientGo follows client-go's queue where controller-runtime's priority queue differs:
	//
	//	                            client-go                 controller-runtime
	//	a key added while it runs   joins the line at Done    is in line, and in Len, at once
	//	Get after ShutDown          hands out the ready keys  hands out nothing
	//	ShutDownWithDrain           waits for running keys    doesn't wait
	LikeClientGo bool
	// TenantOf, if set, makes the tenants of each priority take turns. With IgnorePriorities only clusters
	// do. It is called under the queue's lock, and must always give the same answer for a key.
	TenantOf func(K) Tenant
	Meter    Meter
	// Log gets a line at verbosity 5 for each key that GetWithPriority hands out.
	Log logr.Logger
}

// Queue is a table with a lock and a clock. Package queue states its guarantees. S is what
// its owner keeps for each key, and reaches through Lock, LockNext and Each.
type Queue[K, S comparable] struct {
	options   Options[K]
	start     time.Time
	stopMeter func()
	// failing counts the entries with failures. It spares Forget the lock after most successes.
	failing atomic.Int64

	mu      sync.Mutex
	table   table[K, S]
	hasWork sync.Cond // signalled for each entry that a worker can take

	draining bool      // ShutDownWithDrain was called, and no ShutDown since
	drained  sync.Cond // signalled when that ends, or nothing runs any more

	timer    *time.Timer   // nil until a key is delayed
	timerDue time.Duration // zero unless it is set; then no later than the first delayed key's
}

// New returns an empty queue. It has no goroutine.
func New[K, S comparable](options Options[K]) *Queue[K, S] {
	options.Log = options.Log.V(5)
	options.LikeClientGo = options.LikeClientGo || options.IgnorePriorities
	q := &Queue[K, S]{options: options, start: time.Now()}
	q.table.ready = newReadySet[K, S](options)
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
		if t.ready.hasNext() {
			q.hasWork.Signal()
		}
	}
	first := t.delayed.first()
	if first == nil || q.timerDue != 0 && q.timerDue <= first.due {
		return
	}
	q.timerDue = first.due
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

// Lock locks the queue, and returns key's entry, which may be new. Unlock must follow.
func (q *Queue[K, S]) Lock(key K) *Entry[K, S] {
	hash := hashOf(key)
	q.mu.Lock()
	return q.table.entry(key, hash)
}

// Unlock drops e if nothing is left to know of its key, and unlocks the queue.
func (q *Queue[K, S]) Unlock(e *Entry[K, S]) {
	q.table.tidy(e)
	q.mu.Unlock()
}

// Each calls visit with every entry, under the lock, and drops those that it has emptied.
func (q *Queue[K, S]) Each(visit func(*Entry[K, S])) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.table.each(visit)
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
		limit, now := q.AskLimiter(key, o), q.now()
		e := q.Lock(key)
		q.add(e, o, limit, now)
		q.Unlock(e)
	}
}

// AskLimiter returns the back-off that the user's rate limiter gives key, if o needs one.
// It is called without the lock.
func (q *Queue[K, S]) AskLimiter(key K, o AddOpts) time.Duration {
	if !o.RateLimited || q.options.RateLimiter == nil {
		return 0
	}
	return q.options.RateLimiter.When(key)
}

// AddLocked is AddWithOpts for a locked entry, with AskLimiter's answer. A delay counts from since.
func (q *Queue[K, S]) AddLocked(e *Entry[K, S], o AddOpts, limit time.Duration, since time.Time) {
	q.add(e, o, limit, since.Sub(q.start))
}

func (q *Queue[K, S]) add(e *Entry[K, S], o AddOpts, limit, now time.Duration) {
	if o.RateLimited && q.options.RateLimiter == nil {
		limit = DefaultBackoff.Delay(int(e.failures))
		e.failures++
		if e.failures == 1 {
			q.failing.Add(1)
		}
	}
	if o.RateLimited && (o.After == 0 || limit < o.After) {
		o.After = limit
	}
	if o.RateLimited || o.After > 0 {
		q.options.Meter.Retried()
	}
	q.table.add(e, q.priorityOf(o), o.After, now)
	q.notify(now)
}

// ReserveLocked keeps a place in line for a locked entry that a worker has taken from this queue, while
// its owner finds out whether to add it. At DoneLocked it loses that place, unless it has been added by then.
func (q *Queue[K, S]) ReserveLocked(e *Entry[K, S], o AddOpts, at time.Time) {
	now := at.Sub(q.start)
	q.table.reserve(e, q.priorityOf(o), now)
	q.notify(now)
}

func (q *Queue[K, S]) priorityOf(o AddOpts) int {
	if o.Priority == nil || q.options.IgnorePriorities {
		return 0
	}
	return *o.Priority
}

// Get waits for a key. Done must follow.
func (q *Queue[K, S]) Get() (key K, shutdown bool) {
	key, _, shutdown = q.GetWithPriority()
	return key, shutdown
}

// GetWithPriority is Get that also tells the priority that the key had.
func (q *Queue[K, S]) GetWithPriority() (key K, priority int, shutdown bool) {
	if !q.lockReady() {
		return key, 0, true
	}
	e, waited := q.table.take(q.now())
	q.options.Meter.Taken(waited)
	key, priority = e.Key, e.Priority
	q.mu.Unlock()

	if log := q.options.Log; log.Enabled() {
		log.Info("Handing out a key", "key", key, "priority", priority, "waited", waited)
	}
	return key, priority, false
}

// LockNext is Get that returns the key's entry, with the queue locked. Once no key will come
// any more, it returns nil and holds no lock.
func (q *Queue[K, S]) LockNext() (_ *Entry[K, S], at time.Time) {
	if !q.lockReady() {
		return nil, at
	}
	at = time.Now()
	e, waited := q.table.take(at.Sub(q.start))
	q.options.Meter.Taken(waited)
	return e, at
}

// lockReady locks the queue once an entry can be taken, or reports that none will be any more.
func (q *Queue[K, S]) lockReady() bool {
	q.mu.Lock()
	t := &q.table
	for !t.ready.hasNext() && !t.stopped {
		q.hasWork.Wait()
	}
	if t.stopped && (!t.ready.hasNext() || !q.options.LikeClientGo) {
		q.mu.Unlock()
		return false
	}
	return true
}

// Done says that the worker has finished with key.
func (q *Queue[K, S]) Done(key K) {
	now := q.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.table.findRunning(key); e != nil {
		q.done(e, now)
		q.table.tidy(e)
	}
}

// DoneLocked is Done for a locked entry.
func (q *Queue[K, S]) DoneLocked(e *Entry[K, S]) { q.done(e, q.now()) }

func (q *Queue[K, S]) done(e *Entry[K, S], now time.Duration) {
	if !e.running() {
		return
	}
	q.options.Meter.Finished(q.table.done(e, q.options.LikeClientGo, now))
	if r := &q.table.ready; (e.Ready() || r.quotas.Len() > 0) && r.hasNext() {
		q.hasWork.Signal() // e may run again, or its cluster have room for another
	}
	q.notify(now)
	if q.draining && len(q.table.running) == 0 {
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
	if e := q.table.entries.find(key, hashOf(key)); e != nil {
		q.resetFailures(e)
		q.table.tidy(e)
	}
}

func (q *Queue[K, S]) resetFailures(e *Entry[K, S]) {
	if e.failures > 0 {
		e.failures = 0
		q.failing.Add(-1)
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

// Len counts the keys that are due. With LikeClientGo it leaves out those that are also running.
func (q *Queue[K, S]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.options.LikeClientGo {
		return q.table.ready.free()
	}
	return q.table.ready.len
}

// ShuttingDown reports whether ShutDown was called.
func (q *Queue[K, S]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.table.stopped
}

// ShutDown drops the delayed keys and all later ones, and ends the wait of ShutDownWithDrain.
func (q *Queue[K, S]) ShutDown() { q.stop(false) }

// ShutDownWithDrain is ShutDown that, with LikeClientGo, also waits until no worker has a key.
func (q *Queue[K, S]) ShutDownWithDrain() {
	q.stop(q.options.LikeClientGo)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.draining && len(q.table.running) > 0 {
		q.drained.Wait()
	}
}

func (q *Queue[K, S]) stop(draining bool) {
	q.mu.Lock()
	first := !q.table.stopped
	q.table.stop()
	if q.timer != nil {
		q.timer.Stop()
	}
	q.draining = draining
	q.hasWork.Broadcast()
	q.drained.Broadcast()
	q.mu.Unlock()
	if first {
		q.stopMeter()
	}
}
