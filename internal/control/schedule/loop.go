package schedule

import (
	"cmp"
	"time"
)

const (
	// FreeSteps lets work of a thousand steps through, with its beginning and its end.
	FreeSteps = 1024
	// loopDelay is the least time from one step of a loop to the next.
	loopDelay = 5 * time.Second
	// answerTime is for how long after a step an event may be an answer to it.
	answerTime = 2 * time.Second

	// soloSteps is how many steps in a row a key must take with no event but its own, to
	// count as waking itself. One may have found an edit whose event was still on its way.
	soloSteps = 3
	// recentSteps is for how long that counts. Healthy work may begin alone, and then be kept busy.
	recentSteps = 256
	// suspectSteps is after how many steps a key that wakes itself is pointed out.
	suspectSteps = 20
	// countedSteps is enough to see what a loop changes.
	countedSteps = 32

	// A hold that was silent counts two, and any other minus one: in a loop of several, the
	// others' steps may cut every second hold short. At provingHolds, a key is in a loop with others.
	provingHolds = 3
	// maxHolds bounds that count, so that a few edits in a row end the holds.
	maxHolds = 5
	// A key that others keep busy is held again at each multiple of a period. That is minRecheck
	// for a quick key, and for any other is doubled until it has room for FreeSteps.
	minRecheck = 10 * time.Second
	quickStep  = time.Minute / FreeSteps
)

// loopDetector finds out whether a key is in a loop, by counting its steps: the runs that
// change something. There are two kinds of loop.
//
// A key loops alone if it wakes itself, and has taken FreeSteps steps without a run that
// found nothing to do. Until there is such a run, its own events wait for loopDelay, and so
// do the usual answers of others.
//
// A key loops with others if they answer each of its steps. That looks just like a healthy
// key that answers a busy writer, until the key stands still. So after FreeSteps answers, all
// of its events are held. A busy writer goes on, which ends the hold at once. In a loop the
// others fall silent, and the next step is held too.
//
// Of three in a loop, any two go on without the third. So further holds come at set times of
// the clock, when the others are held as well.
type loopDetector struct {
	lastStep time.Time // when it ended
	// byOwn and byOthers say whose events have come since a run last got its work done.
	byOwn, byOthers bool

	unsettled   int  // steps since a run found nothing to do
	unechoed    int  // the last steps in a row that no own event led to
	solo        int  // the last of those in a row that only own events led to
	wakesItself int  // for how many more steps the key counts as waking itself
	alone       bool // it loops alone

	answers  int           // steps that others' events led to, each within answerTime of the step before
	answered int           // the number of those events
	took     time.Duration // by those steps, with the time between them

	heard int           // others' events since the last step
	lag   time.Duration // until the first of them

	holding  bool      // the events after the last step are held
	released time.Time // when one of them ended that
	holds    int       // their count
	busy     bool      // the others have gone on during a hold
}

func (d *loopDetector) looping() bool   { return d.alone || d.holds >= provingHolds }
func (d *loopDetector) suspected() bool { return d.wakesItself > 0 && d.unsettled >= suspectSteps }

// nearLoop reports whether a loop may soon have to be described.
func (d *loopDetector) nearLoop() bool {
	return d.alone || d.busy || d.solo+d.wakesItself > 0 && d.unsettled > unexaminedSteps || d.answers > FreeSteps-countedSteps
}

// ownEvent returns how long an event waits that the key has brought on itself.
func (d *loopDetector) ownEvent(now time.Time) time.Duration {
	d.byOwn = true
	return d.wait(now, d.alone)
}

// otherEvent returns how long any other event waits. usual says that its like has come before.
func (d *loopDetector) otherEvent(now time.Time, usual bool) time.Duration {
	d.byOthers = true
	if d.heard == 0 {
		d.lag = now.Sub(d.lastStep)
	}
	d.heard++
	late := now.Sub(d.lastStep) > answerTime
	switch {
	case !d.holding && late:
		d.forgetAnswers()
	case d.holding && d.released.IsZero() && (late || d.heardTooMuch() || d.holds > 0 && !usual):
		d.released = now
	}
	return d.wait(now, d.alone && usual && !late)
}

func (d *loopDetector) wait(now time.Time, anyway bool) time.Duration {
	if anyway || d.holding && d.released.IsZero() {
		return max(0, loopDelay-now.Sub(d.lastStep))
	}
	return 0
}

// heardTooMuch reports whether more has come than an answer to the last step. That may be of
// several events, and a rival that wakes itself adds its soloSteps.
func (d *loopDetector) heardTooMuch() bool { return d.heard > 2*d.answered/d.answers+soloSteps+1 }

// wasSilent judges a hold. A timer, a retry or a bystander's edit may have ended it early,
// so it need only have lasted far longer than a step.
func (d *loopDetector) wasSilent(ended time.Time) bool {
	step := max(d.meanStep(), d.lag)
	enough := min(max(25*step, time.Second), loopDelay)
	return !d.heardTooMuch() && ended.Sub(d.lastStep) >= enough
}

func (d *loopDetector) meanStep() time.Duration { return d.took / time.Duration(d.answers) }

// holdDue reports whether the events after a step that has ended now are held.
func (d *loopDetector) holdDue(now time.Time) bool {
	if d.holds > 0 || !d.busy || d.answers == 0 {
		return d.holds > 0 || d.answers > FreeSteps
	}
	period := minRecheck
	for step := d.meanStep(); step > quickStep && period < FreeSteps*step; {
		period *= 2
	}
	return now.Truncate(period).After(d.lastStep)
}

func (d *loopDetector) forgetAnswers() {
	d.answers, d.answered, d.took, d.holds, d.busy = 0, 0, 0, 0, false
}

// stepped counts a run that has changed something.
func (d *loopDetector) stepped(began, ended time.Time) {
	switch {
	case !d.holding:
	case d.wasSilent(cmp.Or(d.released, began)):
		d.holds = min(d.holds+2, maxHolds)
	case d.holds > 0:
		d.holds--
	default:
		d.forgetAnswers()
		d.busy = true
	}

	d.unechoed++
	if d.byOwn {
		d.unechoed = 0
	} else if d.unechoed >= rememberedRuns {
		d.unsettled, d.wakesItself, d.alone = 0, 0, false // Timers or others drive it.
	}
	d.unsettled++
	if d.byOwn && !d.byOthers {
		d.solo++
	} else {
		d.solo = 0
	}
	if d.solo >= soloSteps {
		d.wakesItself = recentSteps
	} else if d.wakesItself > 0 {
		d.wakesItself--
	}
	d.alone = d.alone || d.wakesItself > 0 && d.unsettled > FreeSteps

	if d.byOthers && !d.holding {
		d.answers++
		d.answered += d.heard
		d.took += min(ended.Sub(d.lastStep), answerTime)
	}
	d.holding = d.byOthers && d.holdDue(ended)
	d.lastStep, d.heard, d.released, d.byOwn, d.byOthers = ended, 0, time.Time{}, false, false
}

// settled counts a run that has found nothing to do.
func (d *loopDetector) settled() {
	d.unsettled, d.solo, d.wakesItself, d.alone = 0, 0, 0, false
	d.byOwn, d.byOthers = false, false
}
