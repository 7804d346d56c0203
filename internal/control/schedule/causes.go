package schedule

import (
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/vane/vane/internal/cache/change"
)

const (
	// maxDetailed is how many causes of one run keep their objects. The rest are counted.
	maxDetailed = 16
	// maxOrigins is the number of bits in a keyState's brief.
	maxOrigins = 32
	// dropTime is after how long a key that is due, and that an empty queue of the user's has not handed
	// out, counts as dropped. The time of a retry is known only to that queue, so it gets longer.
	dropTime, retryDropTime = time.Minute, time.Hour
)

// origin is what is left of a cause that names no object, but for its time.
type origin struct {
	source  *Source
	trigger Trigger
}

// causeIndex gives each origin of one controller's causes a bit. Initial lists, resyncs and
// timers come for all keys at once and decide a process's peak of memory, so a key has only
// those bits for them.
type causeIndex struct {
	start   time.Time // from which keys count their times
	origins []origin
	// timers and retries are the bits of the origins with those triggers.
	timers, retries uint32
}

// ownTimer and ownRetry are the bits of what the reconciler asks for.
const ownTimer, ownRetry = 1, 2

func newCauseIndex(start time.Time) causeIndex {
	return causeIndex{start: start, origins: []origin{{trigger: Timer}, {trigger: Retry}}, timers: ownTimer, retries: ownRetry}
}

// bit returns the bit of c's origin, or zero if none is left.
func (x *causeIndex) bit(c *Cause) uint32 {
	o := origin{c.Source, c.Trigger}
	if i := slices.Index(x.origins, o); i >= 0 {
		return 1 << i
	}
	if len(x.origins) == maxOrigins {
		return 0
	}
	bit := uint32(1) << len(x.origins)
	x.origins = append(x.origins, o)
	switch c.Trigger {
	case Timer:
		x.timers |= bit
	case Retry:
		x.retries |= bit
	}
	return bit
}

func (x *causeIndex) milliseconds(t time.Time) uint32 { return uint32(t.Sub(x.start).Milliseconds()) }

// briefAge returns the time since the first of k's brief causes that is no timer.
func (x *causeIndex) briefAge(k *keyState, now time.Time) time.Duration {
	return time.Duration(max(0, int32(x.milliseconds(now)-k.since))) * time.Millisecond
}

// note adds c to the causes of k's next run. It keeps the objects of a change if it may.
func (x *causeIndex) note(k *keyState, c *Cause, mayKeep bool) {
	e := &c.Change
	keeps := mayKeep && (e.Old != nil || e.New != nil) && !Unchanged(*e)
	var bit uint32
	if !keeps {
		bit = x.bit(c)
	}
	switch {
	case c.Trigger == Timer:
		// Of two timers the earlier counts, as in the queue.
		if due := c.At.Sub(x.start); k.brief&x.timers == 0 || due < k.timer {
			k.brief, k.timer = k.brief&^x.timers|max(bit, ownTimer), due
		}
	case bit == 0 || k.brief&bit != 0 && countable(c.Trigger):
		d := k.detailed()
		d.causes = merge(d.causes, c, keeps)
	case k.brief&^x.timers == 0:
		k.brief, k.since = k.brief|bit, x.milliseconds(c.At)
	default:
		k.brief |= bit
	}
}

// cancelRetry is for a key that an event of that time has queued ahead of its retry. The retry is then
// no cause of the run, and the echoes that were left to it come after the event.
func (x *causeIndex) cancelRetry(k *keyState, at time.Time) {
	k.brief &^= x.retries
	k.since = x.milliseconds(at)
	if k.details == nil {
		return
	}
	countFrom(at, k.causes)
	if i := slices.IndexFunc(k.causes, func(c Cause) bool { return c.Trigger != Echo }); i > 0 {
		k.causes = slices.Concat(k.causes[i:], k.causes[:i])
	}
}

// countFrom leaves a back-off that has ended then out of the time that causes have waited.
func countFrom(ended time.Time, causes []Cause) {
	for i := range causes {
		if c := &causes[i]; c.At.Before(ended) {
			c.At = ended
		}
	}
}

// countable reports whether two causes with that trigger are more than one.
func countable(t Trigger) bool {
	return t == Created || t == Updated || t == Deleted || t == Echo || t == Requested
}

// merge adds c to causes, with its objects if keeps is set and there is room. Otherwise it is counted, if it can be.
func merge(causes []Cause, c *Cause, keeps bool) []Cause {
	if !keeps || len(causes) >= maxDetailed {
		for i := len(causes) - 1; i >= 0; i-- {
			if earlier := &causes[i]; earlier.Trigger == c.Trigger && earlier.Source == c.Source {
				if countable(c.Trigger) {
					earlier.Others += 1 + c.Others
				}
				return causes
			}
		}
	}
	causes = append(causes, *c)
	if added := &causes[len(causes)-1]; keeps {
		added.Change = c.Change.Undecoded()
		if n := len(causes) - 1; n > 0 && added.repeats(&causes[n-1]) {
			return slices.Delete(causes, n, n+1)
		}
	} else {
		added.Change = change.Event{}
	}
	return causes
}

// take removes the causes of a run that begins now. A timer that is not due is none of them:
// early is its time.
func (x *causeIndex) take(k *keyState, now time.Time) (causes []Cause, early time.Time) {
	for brief := k.brief; brief != 0; brief &= brief - 1 {
		o := x.origins[bits.TrailingZeros32(brief)]
		c := Cause{Trigger: o.trigger, Source: o.source}
		if o.trigger != Timer {
			c.At = now.Add(-x.briefAge(k, now))
		} else if c.At = x.start.Add(k.timer); c.At.After(now) {
			early = c.At
			continue
		}
		causes = append(causes, c)
	}
	k.brief, k.since, k.timer = 0, 0, 0

	d := k.detailed()
	if causes == nil {
		causes = d.causes
	} else {
		for i := range d.causes {
			causes = merge(causes, &d.causes[i], d.causes[i].Change.Latest() != nil)
		}
	}
	d.causes = nil
	return causes, early
}

// all yields the origin of each cause of k's next run.
func (x *causeIndex) all(k *keyState) iter.Seq[origin] {
	return func(yield func(origin) bool) {
		for brief := k.brief; brief != 0; brief &= brief - 1 {
			if !yield(x.origins[bits.TrailingZeros32(brief)]) {
				return
			}
		}
		for i := 0; k.details != nil && i < len(k.causes); i++ {
			if !yield(origin{k.causes[i].Source, k.causes[i].Trigger}) {
				return
			}
		}
	}
}

// overdue reports whether k is not running, and should have been long ago.
func (x *causeIndex) overdue(k *keyState, now time.Time) bool {
	var state State
	x.count(k, &state)
	limit := dropTime
	if state.Retries > 0 {
		limit = retryDropTime
	}
	switch {
	case state.Running > 0 || !k.hasCause():
		return false
	case state.Timers > 0:
		return now.Sub(state.NextTimer) > limit
	case k.brief != 0:
		return x.briefAge(k, now) > limit
	}
	return now.Sub(k.causes[0].At) > limit
}

// count adds k to a controller's state.
func (x *causeIndex) count(k *keyState, state *State) {
	var retry, echo, woken bool
	for o := range x.all(k) {
		switch o.trigger {
		case Retry:
			retry = true
		case Echo:
			echo = true
		case Timer:
			state.Timers++
			if due := x.start.Add(k.timer); state.NextTimer.IsZero() || due.Before(state.NextTimer) {
				state.NextTimer = due
			}
		default:
			woken = true
		}
	}
	if k.details != nil && k.phase != waiting {
		state.Running++
	}
	if retry {
		state.Retries++
	}
	if woken || echo && !retry { // an echo waits for the retry
		state.Woken++
	}
}
