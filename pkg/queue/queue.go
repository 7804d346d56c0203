package queue

import (
	"container/heap"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/observe/queuemetrics"
)

const (
	// maxDelay keeps due times from overflowing.
	maxDelay = 100 * 365 * 24 * time.Hour
	// maxSpare is how many blank entries are kept for reuse.
	maxSpare = 64
)

type queue[T comparable] struct {
	limiter workqueue.TypedRateLimiter[T]
	log     logr.Logger
	start   time.Time

	mu      sync.Mutex
	hasWork sync.Cond // signalled for each entry that becomes ready
	drained sync.Cond // signalled when the last running key is done, once stopped
	stopped bool

	entries index[T] // nothing stays for an idle key
	ready   readySet[T]
	running list[T] // the longest-running first
	delayed delayHeap[T]
	timer   *time.Timer // fires no later than the top of delayed is due
	spare   list[T]

	meter       meter
	stopMetrics func() // called once, without mu
}

func newQueue[T comparable](name string, o Opts[T]) *queue[T] {
	q := &queue[T]{limiter: o.RateLimiter, log: o.Log.V(5), start: time.Now(), ready: newReadySet[T]()}
	q.hasWork.L, q.drained.L = &q.mu, &q.mu
	if o.MetricProvider != nil {
		provided := newProvidedMeter(name, o.MetricProvider)
		q.meter, q.stopMetrics = provided, provided.poll(q.gauges)
		return q
	}
	counts := &queuemetrics.Totals{}
	q.meter, q.stopMetrics = counts, func() {}
	if name != "" {
		q.stopMetrics = queuemetrics.Register(name, func() (queuemetrics.Totals, queuemetrics.Gauges) {
			g := q.gauges()
			q.mu.Lock()
			defer q.mu.Unlock()
			return *counts, g
		})
	}
	return q
}

// now reads only the monotonic clock, which costs half as much as time.Now.
func (q *queue[T]) now() time.Duration { return time.Since(q.start) }

func (q *queue[T]) Add(key T) {
	hash := hashOf(key)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(key, hash, 0, 0)
}

func (q *queue[T]) AddAfter(key T, delay time.Duration) {
	q.AddWithOpts(AddOpts{After: delay}, key)
}

func (q *queue[T]) AddRateLimited(key T) {
	q.AddWithOpts(AddOpts{RateLimited: true}, key)
}

func (q *queue[T]) AddWithOpts(o AddOpts, keys ...T) {
	priority := 0
	if o.Priority != nil {
		priority = *o.Priority
	}
	for _, key := range keys {
		hash, delay := hashOf(key), o.After
		if o.RateLimited {
			if backoff := q.limiter.When(key); delay <= 0 || backoff < delay {
				delay = backoff
			}
		}
		q.mu.Lock()
		if o.RateLimited || delay > 0 {
			q.meter.Retried()
		}
		q.add(key, hash, priority, delay)
		q.mu.Unlock()
	}
}

func (q *queue[T]) add(key T, hash uint64, priority int, delay time.Duration) {
	if q.stopped {
		return
	}
	e := q.entries.find(key, hash)
	if e == nil {
		e = q.newEntry(key, hash)
	}
	switch {
	case !e.pending:
		e.pending, e.priority = true, priority
	case e.delayed:
		e.priority = max(e.priority, priority)
	default:
		q.raise(e, priority)
		return
	}
	if delay > 0 {
		q.postpone(e, min(delay, maxDelay))
		return
	}
	if e.delayed {
		heap.Remove(&q.delayed, int(e.heapIndex))
	}
	if !e.running {
		q.makeReady(e, q.now())
	}
}

func (q *queue[T]) newEntry(key T, hash uint64) *entry[T] {
	e := q.spare.last
	if e == nil {
		e = &entry[T]{}
	} else {
		q.spare.remove(e)
	}
	e.key, e.hash = key, hash
	q.entries.add(e)
	return e
}

// raise lifts an entry that is already due to priority, if that is higher.
func (q *queue[T]) raise(e *entry[T], priority int) {
	switch {
	case priority <= e.priority:
	case e.running:
		e.priority = priority
	default:
		q.ready.remove(e)
		e.priority = priority
		q.ready.push(e)
	}
}

// postpone makes e due after delay, unless it is due earlier.
func (q *queue[T]) postpone(e *entry[T], delay time.Duration) {
	due := q.now() + delay
	switch {
	case !e.delayed:
		e.due = due
		heap.Push(&q.delayed, e)
	case due < e.due:
		e.due = due
		heap.Fix(&q.delayed, int(e.heapIndex))
	default:
		return
	}
	if e.heapIndex != 0 {
		return
	}
	if q.timer == nil {
		q.timer = time.AfterFunc(delay, q.releaseDue)
	} else {
		q.timer.Reset(delay)
	}
}

func (q *queue[T]) releaseDue() {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	for len(q.delayed) > 0 && !q.stopped {
		e := q.delayed[0]
		if e.due > now {
			q.timer.Reset(e.due - now)
			return
		}
		heap.Pop(&q.delayed)
		if !e.running {
			q.makeReady(e, now)
		}
	}
}

func (q *queue[T]) makeReady(e *entry[T], now time.Duration) {
	e.since = now
	q.ready.push(e)
	q.meter.Added()
	q.hasWork.Signal()
}

func (q *queue[T]) Get() (key T, shutdown bool) {
	key, _, shutdown = q.GetWithPriority()
	return key, shutdown
}

func (q *queue[T]) GetWithPriority() (key T, priority int, shutdown bool) {
	q.mu.Lock()
	for q.ready.len == 0 {
		if q.stopped {
			q.mu.Unlock()
			return key, 0, true
		}
		q.hasWork.Wait()
	}
	e, now := q.ready.pop(), q.now()
	waited := now - e.since
	q.meter.Taken(waited)
	e.pending, e.running, e.since = false, true, now
	q.running.push(e)
	key, priority = e.key, e.priority
	q.mu.Unlock()

	if q.log.Enabled() {
		q.log.Info("Handing out a key", "key", key, "priority", priority, "waited", waited)
	}
	return key, priority, false
}

func (q *queue[T]) Done(key T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Keys mostly finish in the order in which they were taken, or the reverse.
	e := q.running.last
	if e != nil && e.key != key {
		if e = q.running.first; e.key != key {
			e = q.entries.find(key, hashOf(key))
		}
	}
	if e == nil || !e.running {
		return
	}
	now := q.now()
	q.meter.Finished(now - e.since)
	q.running.remove(e)
	e.running = false
	switch {
	case !e.pending:
		q.release(e)
	case !e.delayed:
		q.makeReady(e, now)
	}
	if q.stopped && q.running.len == 0 {
		q.drained.Broadcast()
	}
}

func (q *queue[T]) release(e *entry[T]) {
	q.entries.remove(e)
	if q.spare.len < maxSpare {
		*e = entry[T]{}
		q.spare.push(e)
	}
}

func (q *queue[T]) Forget(key T)          { q.limiter.Forget(key) }
func (q *queue[T]) NumRequeues(key T) int { return q.limiter.NumRequeues(key) }

func (q *queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.len
}

func (q *queue[T]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stopped
}

func (q *queue[T]) ShutDown() {
	if q.stop() {
		q.stopMetrics()
	}
}

// ShutDownWithDrain is ShutDown that also waits until no worker has a key.
func (q *queue[T]) ShutDownWithDrain() {
	q.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.running.len > 0 {
		q.drained.Wait()
	}
}

// stop drops the delayed keys, and reports whether this was the first call.
func (q *queue[T]) stop() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped {
		return false
	}
	q.stopped = true
	if q.timer != nil {
		q.timer.Stop()
	}
	for _, e := range q.delayed {
		e.pending, e.delayed = false, false
		if !e.running {
			q.release(e)
		}
	}
	q.delayed = nil
	q.hasWork.Broadcast()
	return true
}

func (q *queue[T]) gauges() queuemetrics.Gauges {
	q.mu.Lock()
	defer q.mu.Unlock()
	g, now := queuemetrics.Gauges{Depth: map[int]int{}}, q.now()
	for _, l := range q.ready.levels {
		g.Depth[l.priority] = l.len
	}
	for e := q.running.first; e != nil; e = e.next {
		g.Unfinished += now - e.since
		g.Longest = max(g.Longest, now-e.since)
	}
	return g
}
