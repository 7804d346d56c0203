package keyqueue

import (
	"container/heap"
	"time"
)

const (
	// LowPriority is the priority of keys whose object hasn't changed.
	LowPriority = -100

	// maxDelay keeps due times from overflowing.
	maxDelay = 100 * 365 * 24 * time.Hour
	// maxSpare is how many blank entries are kept for reuse.
	maxSpare = 64
)

// place says where in its table an entry is. It is never in two.
type place uint8

const (
	idle    place = iota // in none: it is kept for its failures or its state
	delayed              // in the heap, until it is due
	ready                // in the list of its priority, until a worker takes it
	running              // with a worker
)

// Entry is all that is known of one key. Every waiting key has one, so its size counts.
// Only State may be changed from outside, and none of it is used without the queue's lock.
type Entry[K, S comparable] struct {
	State S // keeps the entry in the queue unless it is zero
	Key   K

	// Priority and due describe the next run, while the entry is pending.
	Priority int
	due      time.Duration // for a ready entry, when it became so

	sameBucket *Entry[K, S]
	prev, next *Entry[K, S] // while it is ready
	hash       uint32
	position   int32 // in the table's delayed or running
	failures   int32 // since the last success, unless the user's rate limiter counts them

	place   place
	pending bool // always if delayed or ready, and if running once it has been added again
}

// Ready reports whether a worker could take the key now.
func (e *Entry[K, S]) Ready() bool { return e.place == ready }

// empty reports whether nothing is left to know of the key.
func (e *Entry[K, S]) empty() bool {
	var none S
	return e.place == idle && e.failures == 0 && e.State == none
}

// table orders the runs of keys. It has no lock and no clock: times are durations since
// some start, and its caller tells it which one is now.
type table[K, S comparable] struct {
	entries index[K, S]
	delayed delayHeap[K, S]
	ready   readySet[K, S]
	running []taken[K, S]
	spare   list[K, S]

	stopped bool
	// readied counts the entries that have become ready. The caller resets it.
	readied int
}

type taken[K, S comparable] struct {
	*Entry[K, S]
	at time.Duration
}

// entry returns key's entry, which is idle if it is new. Such a one must be added or tidied.
func (t *table[K, S]) entry(key K, hash uint32) *Entry[K, S] {
	e := t.entries.find(key, hash)
	if e != nil {
		return e
	}
	if e = t.spare.last; e == nil {
		e = &Entry[K, S]{}
	} else {
		t.spare.remove(e)
	}
	e.Key, e.hash = key, hash
	t.entries.add(e)
	return e
}

// tidy removes e if it is empty. e must not be used afterwards.
func (t *table[K, S]) tidy(e *Entry[K, S]) {
	if !e.empty() {
		return
	}
	t.entries.remove(e)
	if t.spare.len < maxSpare {
		*e = Entry[K, S]{}
		t.spare.push(e)
	}
}

// add asks for a run after delay. If one is pending, that gets the earlier time and the
// higher priority.
func (t *table[K, S]) add(e *Entry[K, S], priority int, delay, now time.Duration) {
	if t.stopped {
		return
	}
	var due time.Duration // at once
	if delay > 0 {
		due = now + min(delay, maxDelay)
	}
	if e.pending {
		priority, due = max(priority, e.Priority), min(due, e.due)
	}
	switch {
	case e.place == ready && priority > e.Priority:
		t.ready.remove(e)
		e.Priority = priority
		t.ready.push(e)
	case e.place == ready:
	case e.place == running:
		e.pending, e.Priority, e.due = true, priority, due
	case e.place == delayed && due == e.due:
		e.Priority = priority
	default:
		if e.place == delayed {
			heap.Remove(&t.delayed, int(e.position))
		}
		e.pending, e.Priority, e.due = true, priority, due
		t.enqueue(e, now)
	}
}

// enqueue places a pending entry that is neither delayed, ready nor running.
func (t *table[K, S]) enqueue(e *Entry[K, S], now time.Duration) {
	if e.due > now {
		e.place = delayed
		heap.Push(&t.delayed, e)
		return
	}
	e.place, e.due = ready, now
	t.ready.push(e)
	t.readied++
}

// advance makes the entries ready that are due.
func (t *table[K, S]) advance(now time.Duration) {
	for len(t.delayed) > 0 && t.delayed[0].due <= now {
		t.enqueue(heap.Pop(&t.delayed).(*Entry[K, S]), now)
	}
}

// take gives a worker the entry that goes next. One must be ready.
func (t *table[K, S]) take(now time.Duration) (e *Entry[K, S], waited time.Duration) {
	e = t.ready.pop()
	e.place, e.pending, e.position = running, false, int32(len(t.running))
	t.running = append(t.running, taken[K, S]{e, now})
	return e, now - e.due
}

// findRunning returns key's entry, if it has one. Among a few running keys it finds one
// sooner than it could hash it.
func (t *table[K, S]) findRunning(key K) *Entry[K, S] {
	const few = 4
	for _, e := range t.running[:min(len(t.running), few)] {
		if e.Key == key {
			return e.Entry
		}
	}
	return t.entries.find(key, hashOf(key))
}

// done takes a running entry back from its worker.
func (t *table[K, S]) done(e *Entry[K, S], now time.Duration) (worked time.Duration) {
	worked = now - t.running[e.position].at
	last := len(t.running) - 1
	t.running[last].position = e.position
	t.running[e.position] = t.running[last]
	t.running[last] = taken[K, S]{}
	t.running = t.running[:last]

	e.place = idle
	if e.pending {
		t.enqueue(e, now)
	}
	return worked
}

// stop drops the runs that are not due yet, and refuses new ones.
func (t *table[K, S]) stop(now time.Duration) {
	t.stopped = true
	for _, e := range t.delayed {
		e.place, e.pending = idle, false
		t.tidy(e)
	}
	t.delayed = nil
	for _, e := range t.running {
		e.pending = e.pending && e.due <= now
	}
}

// Gauges describes a queue at one moment.
type Gauges struct {
	Depth map[int]int // ready keys by priority
	// Unfinished is the sum of the times that the running keys have taken so far.
	Unfinished, Longest time.Duration
}

func (t *table[K, S]) gauges(now time.Duration) Gauges {
	g := Gauges{Depth: map[int]int{}}
	for _, l := range t.ready.levels {
		g.Depth[l.priority] = l.len
	}
	for _, e := range t.running {
		g.Unfinished += now - e.at
		g.Longest = max(g.Longest, now-e.at)
	}
	return g
}
