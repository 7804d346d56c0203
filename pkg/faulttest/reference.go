package faulttest

import (
	"fmt"
	"slices"
)

// baseline is the clean runs, with which faulty ones are compared. It is immutable.
type baseline struct {
	runs    []*run
	ignored []string
	// patient says that some of them have waited for late work, and overrules that they
	// have proved the quick ones wrong.
	patient, overrules bool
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
func (b *baseline) scope(step int) scope {
	var scopes []scope
	for _, r := range b.runs {
		scopes = append(scopes, r.settled[step].scope)
	}
	return union(scopes...)
}

func (b *baseline) expect(step int, in scope) (state, []string) {
	var states []state
	for _, r := range b.runs {
		states = append(states, stateOf(r.settled[step].only(in), b.ignored))
	}
	return expect(states...)
}

// judge returns a *divergence unless got is a right state to settle in after a step.
func (b *baseline) judge(step int, got snapshot) error {
	want, _ := b.expect(step, got.scope)
	if lines := differences(want, stateOf(got, b.ignored)); len(lines) > 0 {
		return &divergence{got, lines}
	}
	return nil
}

// disagreement returns an error if the runs have different numbers of objects.
func (b *baseline) disagreement() error {
	first := b.runs[0]
	for step := range first.settled {
		if _, lines := b.expect(step, b.scope(step)); len(lines) > 0 {
			return fmt.Errorf("%s, two runs without any fault have different numbers of objects:\n\n%s\n\n"+
				"Either the operator has a race, or the kind belongs in the Scenario's Ignore", first.after(step), indent(lines))
		}
	}
	return nil
}

// late reports whether the state has changed after one of the runs seemed settled.
func (b *baseline) late() bool {
	return slices.ContainsFunc(b.runs, func(r *run) bool { return r.late })
}
