package schedule

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/fielddiff"
)

const (
	// rememberedRuns is for how many runs a write's echo is expected. With a
	// lagging watch, a key may run several times before the first echo arrives.
	rememberedRuns = 16
	// unexaminedSteps is how many steps a key may take before its echoes are decoded.
	unexaminedSteps = 4
)

// history is what one key has lately written, and what has woken it. It makes
// all decisions about that key, from its inputs alone.
type history struct {
	runs   int // finished so far
	writes ownWrites

	woken      bool // since the last run began
	backingOff bool
	// outranItself says that the last run wrote an object and then conflicted with that write,
	// as the first of its failures.
	outranItself bool

	damp    bool
	counter counter
	// newSpecs are the objects whose generation the key has raised, with the run that did.
	newSpecs    map[types.UID]int
	tally       *tally // nil unless the counter is near a loop
	lastWritten object
	warned      bool
	suspectedAt time.Time
}

// verdict is what to do about one event.
type verdict struct {
	delay       Delay
	leftToRetry bool
	echo        bool
	loop        *Loop // if there is news of one
}

func newHistory(damp bool) *history { return &history{writes: ownWrites{}, damp: damp} }

func (h *history) empty() bool { return len(h.writes) == 0 }

// awaitsRun reports whether the key is sure to run again.
func (h *history) awaitsRun() bool { return h.backingOff || h.woken }

// patience is for how long an idle key is remembered.
func (h *history) patience() time.Duration {
	if h.counter.suspected() || h.counter.looping() {
		return time.Minute // the loop may have overloaded the server, and its echo be late
	}
	return answerTime
}

func (h *history) finish(o Outcome) {
	h.runs++
	retried := h.backingOff
	h.backingOff, h.outranItself = o.BackingOff, false
	var changed []object
	conflicted := false
	for _, w := range o.Writes {
		switch target := (object{w.Kind, w.Key}); {
		case apierrors.IsConflict(w.Err):
			conflicted = true
			h.outranItself = h.outranItself || !retried && w.SentVersion != "" && slices.Contains(changed, target)
		case w.Err == nil && h.writes.add(w, h.runs):
			changed, h.lastWritten = append(changed, target), target
		}
	}
	oldest := h.runs - rememberedRuns
	maps.DeleteFunc(h.writes, func(_ version, w *ownWrite) bool { return w.run <= oldest })
	maps.DeleteFunc(h.newSpecs, func(_ types.UID, run int) bool { return run <= oldest })

	switch {
	case !h.damp:
	case len(changed) > 0:
		h.counter.stepped(o.Began, o.Ended)
	case !conflicted && !o.BackingOff:
		h.counter.settled()
	}
	if !h.counter.nearLoop() {
		h.tally = nil
	} else if h.tally == nil {
		h.tally = newTally()
	}
}

// judge decides on an event that arrives while the key is not running.
func (h *history) judge(e change.Event, now time.Time) (v verdict) {
	u := &update{Event: e}
	v.echo = h.writes.made(u)
	// A key that only conflicted with itself has the echo to read, and will do better.
	if v.leftToRetry = v.echo && h.backingOff && !h.outranItself; v.leftToRetry {
		return v
	}
	h.woken = true
	if h.damp {
		v.delay = Delay{Time: h.count(u, v.echo, now), Loop: h.counter.looping()}
		v.loop = h.news(v.delay, now)
	}
	return v
}

// count returns how long u waits.
func (h *history) count(u *update, echo bool, now time.Time) time.Duration {
	switch {
	case echo || h.writes.madePart(u):
		if h.tally != nil {
			h.tally.addOwn(u)
		}
		if h.counter.unsettled > unexaminedSteps && u.isEdit() && u.diff().NewGeneration {
			if h.newSpecs == nil {
				h.newSpecs = map[types.UID]int{}
			}
			h.newSpecs[u.New.UID()] = h.runs
		}
		return h.counter.ownEvent(now)
	case h.reportsOnNewSpec(u):
		return h.counter.ownEvent(now)
	default:
		return h.counter.otherEvent(now, h.tally != nil && h.tally.addOther(u))
	}
}

// reportsOnNewSpec reports whether u is news in the status of an object whose spec the key has
// just changed. Such news may go on for long after the change, so no hold would be silent.
func (h *history) reportsOnNewSpec(u *update) bool {
	if len(h.newSpecs) == 0 || !u.isEdit() || h.newSpecs[u.New.UID()] == 0 {
		return false
	}
	d := u.diff()
	return !d.NewGeneration && slices.ContainsFunc(d.Paths, func(p fielddiff.Path) bool { return p.Under("status") })
}

// news returns a loop once when it is first slowed. Until then it returns a suspected one every loopDelay.
func (h *history) news(delay Delay, now time.Time) *Loop {
	switch {
	case h.warned || h.tally == nil:
		return nil
	case delay.Loop && delay.Time > 0:
		h.warned = true
	case h.counter.suspected() && now.Sub(h.suspectedAt) >= loopDelay:
		h.suspectedAt = now
	default:
		return nil
	}
	loop := h.tally.describe(h.lastWritten)
	loop.Suspected = !h.warned
	return &loop
}
