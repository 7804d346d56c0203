package faulttest

import (
	"fmt"
	"slices"
)

// reference is the clean runs, with which faulty ones are compared. It is immutable.
type reference struct {
	runs    []*trial
	ignored []string
	// patient says that some of them have waited for late work, and corrects that they
	// have proved the quick ones wrong.
	patient, corrects bool
}

// divergence is the failure of a run that has settled in another state.
type divergence struct {
	snapshot snapshot
	lines    []string
}

func (d *divergence) Error() string {
	return "it settled in another state than runs without a fault do:\n\n" + indent(d.lines)
}

// scope returns what the runs have had to do with, up to a step.
func (r *reference) scope(step int) scope {
	var scopes []scope
	for _, t := range r.runs {
		scopes = append(scopes, t.settled[step].scope)
	}
	return union(scopes...)
}

func (r *reference) expect(step int, in scope) (state, []string) {
	var states []state
	for _, t := range r.runs {
		states = append(states, stateOf(t.settled[step].only(in), r.ignored))
	}
	return expect(states...)
}

// judge returns a *divergence unless got is a right state to settle in after a step.
func (r *reference) judge(step int, got snapshot) error {
	want, _ := r.expect(step, got.scope)
	if lines := differences(want, stateOf(got, r.ignored)); len(lines) > 0 {
		return &divergence{got, lines}
	}
	return nil
}

// disagreement returns an error if the runs have different numbers of objects.
func (r *reference) disagreement() error {
	first := r.runs[0]
	for step := range first.settled {
		if _, lines := r.expect(step, r.scope(step)); len(lines) > 0 {
			return fmt.Errorf("%s, two runs without any fault have different numbers of objects:\n\n%s\n\n"+
				"Either the operator has a race, or the kind belongs in the Scenario's Ignore", first.after(step), indent(lines))
		}
	}
	return nil
}

// late reports whether the state has changed after one of the runs seemed settled.
func (r *reference) late() bool {
	return slices.ContainsFunc(r.runs, func(t *trial) bool { return t.late })
}
