package keyqueue

import "time"

const (
	// LowPriority is the priority of keys whose object hasn't changed.
	LowPriority = -100

	// maxDelay keeps due times from overflowing.
	maxDelay = 100 * 365 * 24 * time.Hour
)

// place says where an entry's next run waits. A running entry has a place like any other.
type place int32

const (
	nowhere      place = iota // no run is pending
	ready                     // in the line of its priority and tenant, until a worker takes it
	firstDelayed              // in the heap, at the index place-firstDelayed, until it is due
)

// Entry is all that is known of one key. Every waiting key has one, so its size counts.
// Only State may be changed from outside, and none of it is used without the queue's lock.
type Entry[K, S comparable] struct {
	State S // keeps the entry in the queue unless it is zero
	Key   K

	// Priority and due describe the next run, unless its place is nowhere.
	Priority int
	due      time.Duration // for a ready entry, when it became so

	// While it is ready, an entry is in one list: that of its cluster if it leads its namespace,
	// and otherwise that of its leader's followers.
	prev, next *Entry[K, S]
	followers  list[K, S]

	hash     uint32
	failures int32 // since the last success, unless the user's rate limiter counts them
	place    place
	worker   int32 // its number in the table's running, from 1, or 0 if no worker has it
}

func (e *Entry[K, S]) running() bool { return e.worker > 0 }

// Ready reports whether the key is due, and not running.
func (e *Entry[K, S]) Ready() bool { return e.place == ready && !e.running() }

// empty reports whether nothing is left to know of the key.
func (e *Entry[K, S]) empty() bool {
	var none S
	return e.place == nowhere && !e.running() && e.failures == 0 && e.State == none
}

// table orders the runs of keys. It has no lock and no clock: times are durations since
// some start, and its caller tells it which one is now.
type table[K, S comparable] struct {
	entries index[K, S]
	delayed delayHeap[K, S]
	ready   readySet[K, S]
	running []taken[K, S]

	stopped bool
	// readied counts the entries that have become ready. The caller resets it.
	readied int
}

type taken[K, S comparable] struct {
	*Entry[K, S]
	at time.Duration
	// If the entry is reserved, asked is the run that would be pending without that.
	reserved bool
	asked    run
}

// run is what has been asked of a key's next run. The zero value asks for none.
type run struct {
	pending  bool
	priority int
	due      time.Duration
}

func (e *Entry[K, S]) nextRun() run { return run{e.place != nowhere, e.Priority, e.due} }

// and merges a further request into r: the run gets the higher priority and the earlier time.
func (r run) and(priority int, due time.Duration) run {
	if !r.pending {
		return run{true, priority, due}
	}
	return run{true, max(priority, r.priority), min(due, r.due)}
}

// entry returns key's entry, which is empty if it is new. Such a one must be added or tidied.
func (t *table[K, S]) entry(key K, hash uint32) *Entry[K, S] {
	e, _ := t.entries.findOrAdd(key, hash)
	return e
}

// tidy removes e if it is empty. e must not be used afterwards.
func (t *table[K, S]) tidy(e *Entry[K, S]) {
	if e.empty() {
		t.entries.remove(e)
	}
}

// each calls visit with every entry, and removes those that it has emptied.
func (t *table[K, S]) each(visit func(*Entry[K, S])) {
	var emptied []*Entry[K, S]
	for e := range t.entries.all {
		visit(e)
		if e.empty() {
			emptied = append(emptied, e)
		}
	}
	for _, e := range emptied {
		t.tidy(e)
	}
}

// add asks for a run after delay.
func (t *table[K, S]) add(e *Entry[K, S], priority int, delay, now time.Duration) {
	if t.stopped {
		return
	}
	var due time.Duration // at once
	if delay > 0 {
		due = now + min(delay, maxDelay)
	}
	if e.running() {
		if w := &t.running[e.worker-1]; w.reserved {
			w.asked = w.asked.and(priority, due)
		}
	}
	t.schedule(e, e.nextRun().and(priority, due), now)
}

// reserve gives a running entry the place in line that add would. Unless an add has asked for
// as much by the time that it is done, it gives that place up.
func (t *table[K, S]) reserve(e *Entry[K, S], priority int, now time.Duration) {
	if t.stopped || !e.running() {
		return
	}
	if w := &t.running[e.worker-1]; !w.reserved {
		w.reserved, w.asked = true, e.nextRun()
	}
	t.schedule(e, e.nextRun().and(priority, 0), now)
}

// schedule puts e last among the entries of r's time and priority, unless it has both already.
// For a ready entry, r must be due.
func (t *table[K, S]) schedule(e *Entry[K, S], r run, now time.Duration) {
	switch {
	case e.place == ready:
		if r.priority != e.Priority {
			t.ready.remove(e)
			e.Priority = r.priority
			t.ready.push(e)
		}
		return
	case r == e.nextRun() && r.due > now:
		return
	case e.place != nowhere:
		t.delayed.remove(e)
	}
	e.Priority = r.priority
	if r.due > now {
		e.due = r.due
		t.delayed.add(e)
		return
	}
	e.place, e.due = ready, now
	t.ready.push(e)
	t.readied++
}

// advance makes the entries ready that are due.
func (t *table[K, S]) advance(now time.Duration) {
	for e := t.delayed.first(); e != nil && e.due <= now; e = t.delayed.first() {
		t.schedule(e, e.nextRun(), now)
	}
}

// take gives a worker the entry that goes next. One must be free.
func (t *table[K, S]) take(now time.Duration) (e *Entry[K, S], waited time.Duration) {
	e = t.ready.pop()
	t.running = append(t.running, taken[K, S]{Entry: e, at: now})
	e.place, e.worker = nowhere, int32(len(t.running))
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

// done takes a running entry back from its worker. If it is ready and toBack is set, it goes
// behind those that are ready too.
func (t *table[K, S]) done(e *Entry[K, S], toBack bool, now time.Duration) (worked time.Duration) {
	w, last := t.running[e.worker-1], len(t.running)-1
	t.running[last].worker = e.worker
	t.running[e.worker-1] = t.running[last]
	t.running[last] = taken[K, S]{}
	t.running = t.running[:last]
	e.worker = 0
	t.ready.finished(e)
	if e.place != ready {
		return now - w.at
	}

	t.ready.blocked--
	switch asked := w.asked; {
	case w.reserved && (!asked.pending || asked.priority < e.Priority || asked.due > now):
		t.cancel(e)
		if asked.pending && (asked.due <= now || !t.stopped) {
			t.schedule(e, asked, now)
		}
	case toBack:
		t.ready.remove(e)
		t.ready.push(e)
	}
	return now - w.at
}

// cancel drops e's next run, if one is pending.
func (t *table[K, S]) cancel(e *Entry[K, S]) {
	if e.place == ready {
		t.ready.remove(e)
	} else if e.place != nowhere {
		t.delayed.remove(e)
	}
	e.place = nowhere
}

// limit lets at most so many keys of a cluster run at once, and reports whether that is more than before.
func (t *table[K, S]) limit(cluster string, workers int) (raised bool) {
	before := t.ready.limitOf(cluster)
	if workers == before {
		return false
	}
	running := 0
	for _, e := range t.running {
		if t.ready.tenantOf(e.Key).Cluster == cluster {
			running++
		}
	}
	t.ready.setLimit(cluster, workers, running)
	return workers > before
}

// stop drops the delayed runs, and refuses new ones.
func (t *table[K, S]) stop() {
	t.stopped = true
	for _, e := range t.delayed.items {
		e.place = nowhere
		t.tidy(e.Entry)
	}
	t.delayed.items = nil
}

// Gauges describes a queue at one moment.
type Gauges struct {
	Depth map[int]int // ready keys by priority
	// Unfinished is the sum of the times that the running keys have taken so far.
	Unfinished, Longest time.Duration
}

func (t *table[K, S]) gauges(now time.Duration) Gauges {
	g := Gauges{Depth: map[int]int{}}
	for l := t.ready.levels.top; l != nil; l = l.lower {
		g.Depth[l.priority] = l.len
	}
	for _, e := range t.running {
		g.Unfinished += now - e.at
		g.Longest = max(g.Longest, now-e.at)
	}
	return g
}
