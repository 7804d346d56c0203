package twin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vane/vane/test/twin/scenario"
)

// Vane may make this many requests more than controller-runtime. One match is about a hundred,
// of which timing decides many, so it gets more room than a whole run.
var (
	matchAllowance = allowance{"requests", 75, 50}
	runAllowance   = allowance{"requests", 35, 50}
	writeAllowance = allowance{"writes", 10, 50} // in a whole run
)

type allowance struct {
	what          string
	percent, plus int
}

func (a allowance) check(made both[int]) error {
	if limit := made[reference]*(100+a.percent)/100 + a.plus; made[vane] > limit {
		return fmt.Errorf("%s made %d %s and %s %d, so the limit is %d (%d%% more, and %d)",
			vane, made[vane], a.what, reference, made[reference], limit, a.percent, a.plus)
	}
	return nil
}

// A match is what both twins made of one scenario and seed.
type match struct {
	rounds []round // those that were played
	sides  both[result]
}

type result struct {
	wrong    error // about the state after the last round
	reads    []scenario.Read
	requests map[string]int
	hits     map[kind]int
}

// requests counts them, and the writes among them. There are none unless both twins did the
// whole job, since one that is stuck may make any number.
func (m match) requests() (all, writes both[int]) {
	if m.sides[reference].wrong == nil && m.sides[vane].wrong == nil {
		for s, r := range m.sides {
			for what, n := range r.requests {
				all[s] += n
				if !strings.HasPrefix(what, "GET") && !strings.HasPrefix(what, "WATCH") {
					writes[s] += n
				}
			}
		}
	}
	return all, writes
}

// judge returns each way in which Vane did worse.
func (m match) judge() error {
	theirs, ours := m.sides[reference], m.sides[vane]
	var losses []error
	if theirs.wrong == nil && ours.wrong != nil {
		losses = append(losses, fmt.Errorf("only %s reached the right state; on %s, %w", reference, vane, ours.wrong))
	}
	for _, read := range ours.reads {
		if read.Error != "" && theirs.alwaysRead(read.Place) {
			losses = append(losses, fmt.Errorf("a read in %s failed only on %s: %s", read.Place, vane, read.Error))
		}
	}
	requests, _ := m.requests()
	if err := matchAllowance.check(requests); err != nil {
		losses = append(losses, fmt.Errorf("%w:\n\t%v\n\t%v", err, ours.requests, theirs.requests))
	}
	return errors.Join(losses...)
}

// alwaysRead reports whether there were reads in a place, and all succeeded.
func (r result) alwaysRead(place string) bool {
	return slices.Contains(r.reads, scenario.Read{Place: place}) &&
		!slices.ContainsFunc(r.reads, func(read scenario.Read) bool { return read.Place == place && read.Error != "" })
}

// A fault may find nothing to strike. One that was planned for this many rounds must have.
const roundsForAHit = 5

// tally sums up the matches of a run.
type tally struct {
	matches   int
	partial   bool      // some scenarios were left out
	recovered both[int] // matches that ended in the right state
	requests  both[int]
	writes    both[int]
	planned   map[kind]int // rounds
	struck    map[kind]int // matches in which it hit both twins
}

func sum(matches []match) tally {
	t := tally{matches: len(matches), planned: map[kind]int{}, struck: map[kind]int{}}
	for _, m := range matches {
		requests, writes := m.requests()
		for s, r := range m.sides {
			t.requests[s] += requests[s]
			t.writes[s] += writes[s]
			if r.wrong == nil {
				t.recovered[s]++
			}
		}
		for _, r := range m.rounds {
			for _, f := range r.faults {
				t.planned[f.kind]++
			}
		}
		for _, k := range kinds {
			if m.sides[reference].hits[k] > 0 && m.sides[vane].hits[k] > 0 {
				t.struck[k]++
			}
		}
	}
	return t
}

// judge fails a run that has too many requests in all, or that has shown nothing.
func (t tally) judge() error {
	var problems []error
	if !t.partial {
		problems = append(problems, runAllowance.check(t.requests), writeAllowance.check(t.writes))
	}
	if 2*t.recovered[reference] < t.matches || t.matches == 0 {
		problems = append(problems, fmt.Errorf("%s reached the right state in only %d of %d matches, so the run shows little", reference, t.recovered[reference], t.matches))
	}
	if len(t.struck) == 0 {
		problems = append(problems, errors.New("no fault hit both twins"))
	}
	for _, k := range kinds {
		if t.planned[k] >= roundsForAHit && t.struck[k] == 0 {
			problems = append(problems, fmt.Errorf("the fault %q never hit both twins, in %d rounds", k, t.planned[k]))
		}
	}
	return errors.Join(problems...)
}
