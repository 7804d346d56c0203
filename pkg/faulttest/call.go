package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var errCallFailed = errors.New("faulttest: the outside system is unavailable")

// operatorOutside is to an instance's calls what transport is to its requests.
//
// A call that changes the state is a point. One that doesn't, such as a poll or an idempotent
// repeat, is a point the first time in a step, and again once the state has changed.
type operatorOutside struct{ op *instance }

func (o operatorOutside) Call(name string, do func(map[string]string) error) error {
	r := o.op.run
	if name == "" {
		r.abort(errors.New(`a call of the Outside has no name: give it one, such as "delete bucket"`))
		return errRunEnded
	}
	return r.inTurn(name, func() error {
		if o.op.dead.Load() {
			return errCrashed
		}
		return o.call(r.callName(name), do)
	})
}

func (o operatorOutside) call(name string, do func(map[string]string) error) error {
	r, words := o.op.run, describeCall(name)
	if r.failsCall(r.nextCall(name, false), words) {
		return errCallFailed
	}
	// do may write to the cluster, so the locks of a write are taken only now.
	c := r.world.try(do)
	if r.Invariant != nil {
		r.writing.Lock()
		defer r.writing.Unlock()
	}
	o.op.writes.RLock()
	defer o.op.writes.RUnlock()
	if o.op.dead.Load() {
		return errCrashed
	}
	at := r.nextCall(name, c.changed())
	// Only now does it show that this call, and no idempotent repeat, is the one to fail.
	if r.failsCall(at, words) {
		return errCallFailed
	}

	switch {
	case c.err != nil:
		r.timeline.add(byOperator, "%s: %v", words, c.err)
	case c.changed():
		r.timeline.add(byOperator, "%s", words)
	case at != point{}:
		r.timeline.add(byOperator, "%s, which changes nothing", words)
	}
	if at == (point{}) {
		return c.err
	}
	if c.changed() {
		r.commit(c)
		if !slices.Contains(r.Ignore, outsideKind) {
			r.rest.wrote(words)
		}
	}
	r.noteCall(loggedWrite{point: at, added: keysOnlyIn(c.after, c.before), words: words})
	err := r.injectAfter(o.op, at, words)

	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	r.checkInvariant(ctx, "its "+words)
	if err != nil {
		return err
	}
	return c.err
}

// nextCall returns the point that a call is, or none for a repeat that changes nothing.
func (r *run) nextCall(name string, changes bool) point {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := action{step: r.step, verb: callOutside, call: name, unchanged: !changes}
	if !changes && r.calledWith[name] == r.world.state.Load() {
		return point{}
	}
	return point{a, r.counts[a] + 1}
}

func (r *run) noteCall(call loggedWrite) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if call.unchanged {
		r.calledWith[call.call] = r.world.state.Load()
	}
	r.counts[call.action] = call.nth
	r.logPoint(call)
}

func (r *run) failsCall(at point, words string) bool {
	if !r.injects(failure, r.fault.point == at, words) {
		return false
	}
	r.timeline.add(byFault, "%s fails, and changes nothing", words)
	return true
}

// callFaults returns the faults at a call, which is a point of steps, one of the clean runs.
func callFaults(call loggedWrite, steps []*stepLog, runs [][]*stepLog) []fault {
	// Where a call has had an effect, its idempotent repeats are no further places.
	for _, other := range runs {
		if call.unchanged && slices.ContainsFunc(other[call.step].writes, func(w loggedWrite) bool { return w.call == call.call && !w.unchanged }) {
			return nil
		}
	}
	faults := []fault{{what: crash, point: call.point}, {what: lost, point: call.point}, {what: failure, point: call.point}}
	if len(call.added) > 0 && call.step > 0 {
		faults = append(faults, lastingCrashes(call, steps)...)
	}
	return faults
}

// lastingCrashes keep the operator down after a call, until a step has deleted an object. What the
// call has made must not be left behind then.
func lastingCrashes(call loggedWrite, steps []*stepLog) (faults []fault) {
	// An operator that has missed a step which removes entries, such as a scale-down, may rightly
	// retain them with the rest. They are a leak for certain only where the deletion leaves nothing.
	missesRemoval := false
	for i := call.step + 1; i < len(steps) && !steps[i].dependent; i++ {
		step := steps[i]
		if step.deletesPrimary && (!missesRemoval || step.emptied) {
			faults = append(faults, fault{what: crash, point: call.point, last: i})
		}
		if step.deletesPrimary && (step.emptied || slices.ContainsFunc(call.added, func(key string) bool { return slices.Contains(step.removed, key) })) {
			break
		}
		missesRemoval = missesRemoval || len(step.removed) > 0
	}
	return faults
}

// checkCallNames refuses names with something random in them, at which no fault would ever be due.
func checkCallNames(a, b []*stepLog) error {
	if first, second := callOnlyIn(a, b), callOnlyIn(b, a); first != "" && second != "" {
		return fmt.Errorf("one run without a fault makes the call %q, and another %q: "+
			"give a call of the Outside the same name in each run, without an ID or a time", first, second)
	}
	return nil
}

func callOnlyIn(steps, others []*stepLog) string {
	known := map[string]bool{"": true}
	for _, step := range others {
		for _, w := range step.writes {
			known[w.call] = true
		}
	}
	for _, step := range steps {
		for _, w := range step.writes {
			if !known[w.call] {
				return w.call
			}
		}
	}
	return ""
}
