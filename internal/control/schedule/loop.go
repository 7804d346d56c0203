package schedule

import (
	"cmp"
	"time"
)

const (
	// freeSteps lets work of a thousand steps through, with its beginning and its end.
	freeSteps = 1024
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
	// talliedSteps is enough to see what a loop changes.
	talliedSteps = 32

	// A hold that was silent counts two, and any other minus one: in a loop of several, the
	// others' steps may cut every second hold short. At provingHolds, a key is in a loop with others.
	provingHolds = 3
	// maxHolds bounds that count, so that a few edits in a row end the holds.
	maxHolds = 5
	// A key that others keep busy is held again at each multiple of a period. That is minRecheck
	// for a quick key, and for any other is doubled until it has room for freeSteps.
	minRecheck = 10 * time.Second
	quickStep  = time.Minute / freeSteps
)

// counter finds out whether a key is in a loop, by counting its steps: the runs that
// change something. There are two kinds of loop.
//
// A key loops alone if it wakes itself, and has taken freeSteps steps without a run that
// found nothing to do. Until there is such a run, its own events wait for loopDelay, and so
// do the usual answers of others.
//
// A key loops with others if they answer each of its steps. That looks just like a healthy
// key that answers a busy writer, until the key stands still. So after freeSteps answers, all
// of its events are held. A busy writer goes on, which ends the hold at once. In a loop the
// others fall silent, and the next step is held too.
//
// Of three in a loop, any two go on without the third. So further holds come at set times of
// the clock, when the others are held as well.
type counter struct {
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

func (c *counter) looping() bool   { return c.alone || c.holds >= provingHolds }
func (c *counter) suspected() bool { return c.wakesItself > 0 && c.unsettled >= suspectSteps }

// nearLoop reports whether a loop may soon have to be described.
func (c *counter) nearLoop() bool {
	return c.alone || c.busy || c.solo+c.wakesItself > 0 && c.unsettled > unexaminedSteps || c.answers > freeSteps-talliedSteps
}

// ownEvent returns how long an event waits that the key has brought on itself.
func (c *counter) ownEvent(now time.Time) time.Duration {
	c.byOwn = true
	return c.wait(now, c.alone)
}

// otherEvent returns how long any other event waits. usual says that its like has come before.
func (c *counter) otherEvent(now time.Time, usual bool) time.Duration {
	c.byOthers = true
	if c.heard == 0 {
		c.lag = now.Sub(c.lastStep)
	}
	c.heard++
	late := now.Sub(c.lastStep) > answerTime
	switch {
	case !c.holding && late:
		c.forgetAnswers()
	case c.holding && c.released.IsZero() && (late || c.heardTooMuch() || c.holds > 0 && !usual):
		c.released = now
	}
	return c.wait(now, c.alone && usual && !late)
}

func (c *counter) wait(now time.Time, anyway bool) time.Duration {
	if anyway || c.holding && c.released.IsZero() {
		return max(0, loopDelay-now.Sub(c.lastStep))
	}
	return 0
}

// heardTooMuch reports whether more has come than an answer to the last step. That may be of
// several events, and a rival that wakes itself adds its soloSteps.
func (c *counter) heardTooMuch() bool { return c.heard > 2*c.answered/c.answers+soloSteps+1 }

// wasSilent judges a hold. A timer, a retry or a bystander's edit may have ended it early,
// so it need only have lasted far longer than a step.
func (c *counter) wasSilent(ended time.Time) bool {
	step := max(c.meanStep(), c.lag)
	enough := min(max(25*step, time.Second), loopDelay)
	return !c.heardTooMuch() && ended.Sub(c.lastStep) >= enough
}

func (c *counter) meanStep() time.Duration { return c.took / time.Duration(c.answers) }

// holdDue reports whether the events after a step that has ended now are held.
func (c *counter) holdDue(now time.Time) bool {
	if c.holds > 0 || !c.busy || c.answers == 0 {
		return c.holds > 0 || c.answers > freeSteps
	}
	period := minRecheck
	for step := c.meanStep(); step > quickStep && period < freeSteps*step; {
		period *= 2
	}
	return now.Truncate(period).After(c.lastStep)
}

func (c *counter) forgetAnswers() { c.answers, c.answered, c.took, c.holds, c.busy = 0, 0, 0, 0, false }

// stepped counts a run that has changed something.
func (c *counter) stepped(began, ended time.Time) {
	switch {
	case !c.holding:
	case c.wasSilent(cmp.Or(c.released, began)):
		c.holds = min(c.holds+2, maxHolds)
	case c.holds > 0:
		c.holds--
	default:
		c.forgetAnswers()
		c.busy = true
	}

	if c.unechoed++; c.byOwn {
		c.unechoed = 0
	} else if c.unechoed >= rememberedRuns {
		c.unsettled, c.wakesItself, c.alone = 0, 0, false // Timers or others drive it.
	}
	c.unsettled++
	if c.byOwn && !c.byOthers {
		c.solo++
	} else {
		c.solo = 0
	}
	if c.solo >= soloSteps {
		c.wakesItself = recentSteps
	} else if c.wakesItself > 0 {
		c.wakesItself--
	}
	c.alone = c.alone || c.wakesItself > 0 && c.unsettled > freeSteps

	if c.byOthers && !c.holding {
		c.answers++
		c.answered += c.heard
		c.took += min(ended.Sub(c.lastStep), answerTime)
	}
	c.holding = c.byOthers && c.holdDue(ended)
	c.lastStep, c.heard, c.released, c.byOwn, c.byOthers = ended, 0, time.Time{}, false, false
}

// settled counts a run that has found nothing to do.
func (c *counter) settled() {
	c.unsettled, c.solo, c.wakesItself, c.alone = 0, 0, 0, false
	c.byOwn, c.byOthers = false, false
}
