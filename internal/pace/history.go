package pace

import (
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/change"
	"github.com/vane/vane/internal/run"
)

const (
	// rememberedRuns is for how many runs a write's echo is expected. With a
	// lagging watch, a key may run several times before the first echo arrives.
	rememberedRuns = 16
	// quick is the longest that a run of a hot loop takes, and the longest pause
	// before the event that follows it. Time spent in the queue doesn't count.
	quick = 2 * time.Second
)

// history is what one key has lately written, and what has woken it. It makes
// all decisions about that key, from its inputs alone.
type history struct {
	runs    int // finished so far
	writes  ownWrites
	written map[types.UID]int // the last run that updated or patched each object
	chain   *chain            // nil if loops aren't damped

	last lastRun
	// wokenAt is when the first event since the last run came, and is zero until
	// then. foreign says that one of those events was not the key's own doing.
	wokenAt time.Time
	foreign bool
}

type lastRun struct {
	ended      time.Time
	slow       bool
	backingOff bool
	rewrote    bool
	conflicted bool
}

// verdict is what to do about one event.
type verdict struct {
	delay       time.Duration
	leftToRetry bool
	echo        bool
	newLoop     *run.Loop
}

func newHistory(damp bool) *history {
	h := &history{writes: ownWrites{}, written: map[types.UID]int{}}
	if damp {
		h.chain = &chain{}
	}
	return h
}

func (h *history) empty() bool { return len(h.writes) == 0 }

// awaitsRun reports whether the key is sure to run again.
func (h *history) awaitsRun() bool { return h.last.backingOff || !h.wokenAt.IsZero() }

// patience is how long after a run an event may still be an answer to it.
func (h *history) patience() time.Duration {
	if h.chain.looping() {
		return quick + maxLoopDelay // a rival may be slowed as well
	}
	return quick
}

// begin decides whether the run that starts now carries on the chain of runs.
func (h *history) begin(now time.Time) {
	// A conflict is an answer that came before its event.
	woken := h.last.conflicted
	if !h.wokenAt.IsZero() {
		woken, now = true, h.wokenAt
	}
	prompt := !h.last.slow && now.Sub(h.last.ended) <= h.patience()
	switch {
	case prompt && woken && !h.foreign:
		h.chain.extend()
	case prompt && h.chain.looping() && h.last.rewrote:
		// An edit from outside gets its run, but doesn't end a known loop.
	default:
		h.chain.reset()
	}
	h.wokenAt, h.foreign = time.Time{}, false
}

func (h *history) finish(o Outcome) {
	h.runs++
	h.last = lastRun{ended: o.Ended, slow: o.Ended.Sub(o.Began) > quick, backingOff: o.BackingOff}
	for _, w := range o.Writes {
		if w.Err != nil {
			h.last.conflicted = h.last.conflicted || apierrors.IsConflict(w.Err)
			continue
		}
		if isProgress(w) {
			h.chain.reset()
		}
		if h.writes.add(w, h.runs) && isRewrite(w) {
			h.written[w.UID], h.last.rewrote = h.runs, true
		}
	}

	oldest := h.runs - rememberedRuns
	maps.DeleteFunc(h.writes, func(_ version, w *ownWrite) bool { return w.run <= oldest })
	for uid, last := range h.written {
		if last <= oldest {
			delete(h.written, uid)
			h.chain.forget(uid)
		}
	}
}

// isProgress reports whether w created or deleted an object. Reviews and token
// requests are creates that store nothing.
func isProgress(w run.Write) bool {
	return w.Verb == run.Delete || w.Subresource == "eviction" || w.Created && w.Subresource == "" && w.Version != ""
}

func isRewrite(w run.Write) bool {
	return !w.Created && (w.Verb == run.Update || w.Verb == run.Patch)
}

// judge decides on an event that arrives while the key is not running.
func (h *history) judge(e change.Event, now time.Time) verdict {
	u := &update{Event: e}
	v, foreign := h.classify(u)
	v.echo = h.writes.made(u)
	if v.leftToRetry = v.echo && h.last.backingOff; v.leftToRetry {
		return v
	}
	if v.delay > 0 {
		v.delay = max(0, v.delay-now.Sub(h.last.ended))
	}
	h.foreign = h.foreign || foreign
	if h.wokenAt.IsZero() {
		h.wokenAt = now
	}
	return v
}

func (h *history) classify(u *update) (v verdict, foreign bool) {
	if u.Resync || u.InitialList || u.Old == nil || u.New == nil {
		return v, true
	}
	if _, ours := h.written[u.New.UID()]; !ours {
		return v, true
	}
	if !h.chain.suspect() {
		// Nothing hangs on the answer yet, so it isn't worth decoding for.
		return v, false
	}

	if w, _ := h.writes.author(u); w != nil {
		v.newLoop = h.chain.rewrote(w, u)
		v.delay = h.chain.delay()
		return v, false
	}
	switch h.chain.answered(u) {
	case unrelated:
		return v, true
	case usualAnswer:
		v.delay = h.chain.delay()
	case possibleAnswer:
	}
	return v, false
}
