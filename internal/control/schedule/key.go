package schedule

import (
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/keyqueue"
)

const (
	// maxHeld is how many bytes the events that wait for the end of a key's run may keep
	// alive. Any more wake it without being judged.
	maxHeld = 8 << 20
	// heldSize is that of a heldEvent, and decodedSize a guess at objects that exist only decoded.
	heldSize, decodedSize = 256, 32 << 10
)

// keyState is what a controller knows of a key, beside its place in the table.
type keyState struct {
	// brief has a bit of the causeIndex for each cause that names no object.
	brief uint32
	since uint32        // the time of the first of them that is no timer, in milliseconds, wrapped around
	timer time.Duration // when the timer among them is due

	*details // nil while all of it is empty
}

type details struct {
	causes  []Cause  // those that are not brief
	history *history // nil unless the key has written lately
	// unfiltered is set while the key is queued only because of objects that don't decode.
	unfiltered *unfiltered
	// lags are those of every event for the next run, however little is kept of its cause.
	// Few keys have any, and so they are behind a pointer.
	lags *informer.Lags

	// held are the events of the current run. The responses that tell which are
	// echoes may not have arrived yet, and the key can't run again before it ends.
	held      []heldEvent
	heldBytes int32
	phase     phase
}

// phase says whether a worker has a key.
type phase uint8

const (
	waiting     phase = iota
	reconciling       // its events are held
	finishing         // the reconcile has returned, and those events are being judged
)

type heldEvent struct {
	cause Cause
	opts  keyqueue.AddOpts
}

func (k *keyState) detailed() *details {
	if k.details == nil {
		k.details = &details{}
	}
	return k.details
}

// forgetHistory does nothing to nil details.
func (d *details) forgetHistory() {
	if d == nil || d.history == nil {
		return
	}
	if d.history.expiry != nil {
		d.history.expiry.Stop()
	}
	d.history = nil
}

// shrink lets go of empty details.
func (k *keyState) shrink() {
	if d := k.details; d != nil && d.phase == waiting && d.causes == nil && d.history == nil && d.unfiltered == nil && d.lags == nil {
		k.details = nil
	}
}

func (k *keyState) hasCause() bool { return k.brief != 0 || k.details != nil && k.causes != nil }

func (k *keyState) noteLags(lags informer.Lags) {
	if len(lags) == 0 {
		return
	}
	d := k.detailed()
	if d.lags == nil {
		d.lags = new(informer.Lags)
	}
	*d.lags = d.lags.Add(lags)
}

// hold keeps an event until the run ends, and reports false if there is no room.
func (d *details) hold(c Cause, o keyqueue.AddOpts) bool {
	if d.heldBytes >= maxHeld {
		return false
	}
	c.Change = c.Change.Undecoded()
	if o.Priority != nil {
		o.Priority = new(*o.Priority) // the caller may use its own again
	}
	_, bytes, known := informer.Keep(c.Change)
	if !known && c.Change.Latest() != nil {
		bytes = decodedSize
	}
	d.held, d.heldBytes = append(d.held, heldEvent{c, o}), d.heldBytes+heldSize+int32(min(bytes, maxHeld))
	return true
}

// unfiltered holds the objects that don't decode, and whose events have skipped the predicates
// to queue a key. Once they are all mended or gone, the key doesn't run: the event that says so
// goes through the predicates, and decides. Any other cause, before or after, makes the key an
// ordinary one.
type unfiltered struct {
	objects map[object]change.Stored
	own     bool // the key is that of one of the objects, not one that they map to
}

// noteUnfiltered is called before c joins the key's causes.
func (k *keyState) noteUnfiltered(c *Cause) {
	bad, stored := c.Change.New.(change.Stored)
	if c.Unfiltered == 0 || !stored {
		if k.details != nil {
			k.unfiltered = nil
		}
		return
	}
	if !k.hasCause() {
		k.detailed().unfiltered = &unfiltered{objects: map[object]change.Stored{}}
	}
	if k.details != nil && k.unfiltered != nil {
		k.unfiltered.objects[object{c.Change.Kind, NameIn(c.Change)}] = bad.Undecoded()
		k.unfiltered.own = k.unfiltered.own || c.Unfiltered == UnfilteredSelf
	}
}

// allMended forgets the objects that are mended or gone, and reports whether none is left.
func (u *unfiltered) allMended() bool {
	maps.DeleteFunc(u.objects, func(_ object, obj change.Stored) bool { return !obj.StillUndecodable() })
	return len(u.objects) == 0
}

// explains reports whether the retry or timer that a run has asked for is also only for the
// objects' sake. An owner or a mapped key has work of its own, unless it did nothing but fail
// on such an object.
func (u *unfiltered) explains(o End) bool {
	_, undecodable := errors.AsType[*informer.UndecodableError](o.Err)
	return u.own || undecodable && len(o.Writes) == 0
}

// rules are the decisions about a controller's keys. They have no lock and no clock.
type rules struct {
	causeIndex
	damp bool // hot loops are slowed
	// working is false on a standby, which would otherwise keep old versions of objects until it is elected.
	working atomic.Bool
}

// wake decides on a cause, and notes it unless it is held. u is c's event.
func (r *rules) wake(k *keyState, c *Cause, u *update, o keyqueue.AddOpts, now time.Time) (d Decision, held bool) {
	switch {
	case k.details == nil || c.Trigger == Timer || c.Trigger == Retry:
	case k.phase == reconciling:
		if k.hold(*c, o) {
			return d, true
		}
	case k.history != nil:
		d = k.history.judge(u, now)
	}
	if d.Echo {
		c.Trigger = Echo
	}
	k.noteUnfiltered(c)
	r.note(k, c, r.working.Load())
	return d, false
}

// begin fills in the start of a run.
func (r *rules) begin(k *keyState, start *Start) {
	start.Causes, start.earlyTimer = r.take(k, start.Began)
	if len(start.Causes) == 0 {
		start.Causes = []Cause{{Trigger: Unknown, At: start.Began}}
	}
	start.unfiltered, k.unfiltered = k.unfiltered, nil
	if k.lags != nil {
		start.Lags, k.lags = *k.lags, nil
	}
	k.phase = reconciling
	if k.history != nil {
		k.history.woken = false
	}
}

// end notes how a run has ended, and returns the events that were held, to be judged now.
func (r *rules) end(k *keyState, start *Start, o End) []heldEvent {
	d := k.detailed()
	if start.unfiltered != nil && r.onlyRequeued(k) && start.unfiltered.explains(o) {
		d.unfiltered = start.unfiltered
	}
	if d.history == nil && len(o.Writes) > 0 {
		d.history = &history{writes: ownWrites{}, damp: r.damp}
	}
	if d.history != nil {
		d.history.finish(start.Began, o)
	}
	held := d.held
	d.phase, d.held, d.heldBytes = finishing, nil, 0
	return held
}

// onlyRequeued reports whether the key is to run again, and only its reconciler has asked for that.
func (r *rules) onlyRequeued(k *keyState) bool {
	for o := range r.all(k) {
		if o.source != nil || o.trigger != Retry && o.trigger != Timer {
			return false
		}
	}
	return k.hasCause()
}
