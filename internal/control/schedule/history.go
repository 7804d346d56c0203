package schedule

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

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
	// selfConflict says that the last run wrote an object and then conflicted with that write,
	// as the first of its failures.
	selfConflict bool

	damp bool
	loop loopDetector
	// newSpecs are the objects whose generation the key has raised, with the run that did.
	newSpecs    map[types.UID]int
	fields      *fieldCounts // nil unless the key is near a loop
	lastWritten object
	warned      bool
	suspectedAt time.Time

	expiry *time.Timer // the Scheduler's, to forget an idle key
}

func (h *history) empty() bool { return len(h.writes) == 0 }

// awaitsRun reports whether the key is sure to run again.
func (h *history) awaitsRun() bool { return h.backingOff || h.woken }

// retention is for how long an idle key is remembered.
func (h *history) retention() time.Duration {
	if h.loop.suspected() || h.loop.looping() {
		return time.Minute // the loop may have overloaded the server, and its echo be late
	}
	return answerTime
}

func (h *history) finish(began time.Time, o End) {
	h.runs++
	retried := h.backingOff
	h.backingOff, h.selfConflict = o.BackingOff, false
	var changed []object
	conflicted := false
	for _, w := range o.Writes {
		switch target := (object{w.Kind, Name{w.Cluster, w.Key}}); {
		case apierrors.IsConflict(w.Err):
			conflicted = true
			h.selfConflict = h.selfConflict || !retried && w.SentVersion != "" && slices.Contains(changed, target)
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
		h.loop.stepped(began, o.Ended)
	case !conflicted && !o.BackingOff:
		h.loop.settled()
	}
	if !h.loop.nearLoop() {
		h.fields = nil
	} else if h.fields == nil {
		h.fields = newFieldCounts()
	}
}

// compares reports whether judge may have to compare the two sides of u. It notes the write
// that may have made u, for [update.prepare].
func (h *history) compares(u *update) bool {
	if !isEdit(u.Event) {
		return false
	}
	u.write = h.writes.behind(u)
	return h.fields != nil || len(h.newSpecs) > 0 && h.newSpecs[u.uid()] != 0 ||
		u.write != nil && (u.write.SentVersion == "" || h.loop.unsettled > unexaminedSteps)
}

// judge decides on an event that arrives while the key is not running.
func (h *history) judge(u *update, now time.Time) Decision {
	d := Decision{Echo: h.writes.made(u)}
	// A key that only conflicted with itself has the echo to read, and will do better.
	d.LeftToRetry = d.Echo && h.backingOff && !h.selfConflict
	if d.LeftToRetry {
		return d
	}
	h.woken = true
	if h.damp {
		d.Delay = h.count(u, d.Echo, now)
		d.Slowed = d.Delay > 0 && h.loop.looping()
		d.Loop = h.loopToReport(d.Slowed, now)
	}
	return d
}

// count returns how long u waits.
func (h *history) count(u *update, echo bool, now time.Time) time.Duration {
	switch {
	case echo || h.writes.madePart(u):
		if h.fields != nil {
			h.fields.addOwn(u)
		}
		if h.loop.unsettled > unexaminedSteps && isEdit(u.Event) && u.diff().NewGeneration {
			if h.newSpecs == nil {
				h.newSpecs = map[types.UID]int{}
			}
			h.newSpecs[u.uid()] = h.runs
		}
		return h.loop.ownEvent(now)
	case h.isStatusOfNewSpec(u):
		return h.loop.ownEvent(now)
	default:
		return h.loop.otherEvent(now, h.fields != nil && h.fields.addOther(u))
	}
}

// isStatusOfNewSpec reports whether u updates the status of an object whose spec the key has
// just changed. Such updates may go on for long after the change, so no hold would be silent.
func (h *history) isStatusOfNewSpec(u *update) bool {
	if len(h.newSpecs) == 0 || !isEdit(u.Event) || h.newSpecs[u.uid()] == 0 {
		return false
	}
	d := u.diff()
	return !d.NewGeneration && slices.ContainsFunc(d.Paths, func(p fielddiff.Path) bool { return p.Under("status") })
}

// loopToReport returns a loop once when it is first slowed. Until then it returns a suspected one every loopDelay.
func (h *history) loopToReport(slowed bool, now time.Time) *Loop {
	switch {
	case h.warned || h.fields == nil:
		return nil
	case slowed:
		h.warned = true
	case h.loop.suspected() && now.Sub(h.suspectedAt) >= loopDelay:
		h.suspectedAt = now
	default:
		return nil
	}
	loop := h.fields.describe(h.lastWritten)
	loop.Suspected = !h.warned
	return &loop
}
