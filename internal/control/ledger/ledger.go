// Package ledger keeps the causes of each key's next run, beside the queue that keeps the key.
package ledger

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/shrink"
)

// maxDetailed is how many causes of one run keep their objects. The rest are counted.
const maxDetailed = 16

// Ledger is safe for concurrent use. Note a cause before the key is queued: a worker
// that takes the key in between gets the cause early, and the extra run has none.
type Ledger[K comparable] struct {
	epoch time.Time

	mu      sync.Mutex
	pending shrink.Map[K, entry]
	shared  map[sort]*batch
	listed  listed[K]
	running int
}

// entry is small because many keys have a timer for good.
type entry struct {
	*batch
	at time.Duration // since the epoch; the time of a shared batch's one cause
}

type batch struct {
	causes []schedule.Cause
	shared bool // by all keys whose only cause is of its sort, and names no object
}

type sort struct {
	trigger schedule.Trigger
	watch   *schedule.Source
}

// New returns an empty ledger.
func New[K comparable]() *Ledger[K] {
	return &Ledger[K]{epoch: time.Now(), shared: map[sort]*batch{}, listed: listed[K]{seed: maphash.MakeSeed()}}
}

// Note adds a cause of key's next run. It keeps the cause's event.
func (l *Ledger[K]) Note(key K, c schedule.Cause) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.Unchanged() {
		if l.listed.add(key, sort{c.Trigger, c.Source}, c.At) {
			return
		}
		c.Change = change.Event{}
	}
	e := l.pending.Get(key)
	switch {
	case e.batch == nil && c.Change.Latest() == nil:
		e = entry{l.sharedBatch(sort{c.Trigger, c.Source}), c.At.Sub(l.epoch)}
	case e.batch == nil || e.shared:
		e.batch = &batch{causes: merge(l.causes(e), c)}
	default:
		e.causes = merge(e.causes, c)
	}
	l.pending.Set(key, e)
}

func (l *Ledger[K]) sharedBatch(s sort) *batch {
	if l.shared[s] == nil {
		l.shared[s] = &batch{causes: []schedule.Cause{{Trigger: s.trigger, Source: s.watch}}, shared: true}
	}
	return l.shared[s]
}

// causes returns a slice that no other key has.
func (l *Ledger[K]) causes(e entry) []schedule.Cause {
	if e.batch == nil {
		return nil
	}
	if !e.shared {
		return e.causes
	}
	only := e.causes[0]
	only.At = l.epoch.Add(e.at)
	return []schedule.Cause{only}
}

// countable are the causes of which two are more than one.
var countable = []schedule.Trigger{schedule.Created, schedule.Updated, schedule.Deleted, schedule.Echo, schedule.Requested}

func merge(causes []schedule.Cause, c schedule.Cause) []schedule.Cause {
	detailed := c.Change.Latest() != nil
	if detailed && len(causes) < maxDetailed {
		return append(causes, c)
	}
	for i, earlier := range slices.Backward(causes) {
		if earlier.Trigger != c.Trigger || earlier.Source != c.Source {
			continue
		}
		if c.At.Before(earlier.At) {
			causes[i].At = c.At // the queue keeps the earlier of two timers
		}
		if slices.Contains(countable, c.Trigger) {
			causes[i].Others++
		}
		return causes
	}
	return append(causes, c)
}

// Take returns the causes of a run that begins now, at least one, and how long the
// first has waited. If the run comes before a timer, overtaken is when that was due.
// Done must follow.
func (l *Ledger[K]) Take(key K, now time.Time) (causes []schedule.Cause, wait time.Duration, overtaken time.Time) {
	l.mu.Lock()
	if causes = l.listed.take(key, now); causes == nil {
		causes = l.causes(l.pending.Get(key))
	} else {
		causes = append(causes, l.causes(l.pending.Get(key))...)
	}
	l.pending.Delete(key)
	l.running++
	l.mu.Unlock()

	// A timer that an event has overtaken is no cause.
	early := func(c schedule.Cause) bool { return c.Trigger == schedule.Timer && c.At.After(now) }
	for _, c := range causes {
		if early(c) && (overtaken.IsZero() || c.At.Before(overtaken)) {
			overtaken = c.At
		}
	}
	causes = slices.DeleteFunc(causes, early)
	if len(causes) == 0 {
		return []schedule.Cause{{Trigger: schedule.Unknown, At: now}}, 0, overtaken
	}
	for _, c := range causes {
		wait = max(wait, now.Sub(c.At))
	}
	return causes, wait, overtaken
}

// Done says that a run is over, and that the causes which it has led to are noted.
func (l *Ledger[K]) Done() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
}

// Has reports whether key's next run has a cause.
func (l *Ledger[K]) Has(key K) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pending.Get(key).batch != nil || l.listed.has(key)
}

// Drop forgets the causes of a key that has left the queue without a run.
func (l *Ledger[K]) Drop(key K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listed.take(key, l.epoch)
	l.pending.Delete(key)
}

// Expedite makes all timers due, and returns the keys that may be waiting, for the caller to queue.
func (l *Ledger[K]) Expedite(now time.Time) []K {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := slices.Collect(l.pending.Keys())
	for _, key := range keys {
		causes := l.causes(l.pending.Get(key))
		for i := range causes {
			if causes[i].At.After(now) {
				causes[i].At = now
			}
		}
		l.pending.Set(key, entry{batch: &batch{causes: causes}})
	}
	return keys
}

// State fills in all but Started and Queued. It visits every pending key.
func (l *Ledger[K]) State() schedule.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := schedule.State{Running: l.running, Woken: l.listed.keys.Len()}
	for key := range l.pending.Keys() {
		e := l.pending.Get(key)
		var retry, timer, echo, woken bool
		for i := range e.causes {
			switch c := &e.causes[i]; c.Trigger {
			case schedule.Retry:
				retry = true
			case schedule.Echo:
				echo = true
			case schedule.Timer:
				timer = true
				due := c.At
				if e.shared {
					due = l.epoch.Add(e.at)
				}
				if state.NextTimer.IsZero() || due.Before(state.NextTimer) {
					state.NextTimer = due
				}
			default:
				woken = true
			}
		}
		state.Retries += one(retry)
		state.Timers += one(timer)
		state.Woken += one((woken || echo && !retry) && !l.listed.has(key)) // an echo waits for the retry
	}
	return state
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}
