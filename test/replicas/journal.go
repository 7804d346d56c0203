//go:build unix

package replicas

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/vane/vane/test/replicas/operator"
)

// term is the time for which a replica could be sure of one Lease.
type term struct {
	lease       string
	from, until time.Time
}

func termsIn(journal []operator.Entry, renewDeadline time.Duration) (terms []term) {
	for _, e := range journal {
		if e.Step != operator.Renewed {
			continue
		}
		if i := slices.IndexFunc(terms, func(t term) bool { return t.lease == e.Key }); i < 0 {
			terms = append(terms, term{e.Key, e.At, e.At.Add(renewDeadline)})
		} else if e.Answered.Before(terms[i].until) {
			terms[i].until = e.At.Add(renewDeadline)
		}
	}
	return terms
}

// turn is one reconcile.
type turn struct {
	replica, key string
	steps        map[operator.Step]operator.Entry
	// deadline ends the term in which it began, and is zero if there was none.
	deadline time.Time
	// over is when it ended or, if that is earlier, lost its right to the key.
	over time.Time
}

func (t turn) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s's run of %s (%s to %s)", t.replica, t.key, t.steps[operator.Began].At.Format(clock), t.over.Format(clock))
}

func (t turn) did(s operator.Step) bool { return t.steps[s].Step == s }

func (t turn) version(s operator.Step) uint64 {
	v, _ := strconv.ParseUint(t.steps[s].Version, 10, 64) // zero if it never got there
	return v
}

func turnsIn(replica string, mode operator.Mode, journal []operator.Entry, renewDeadline time.Duration) (turns []turn) {
	runs := map[int64]map[operator.Step]operator.Entry{}
	for _, e := range journal {
		if e.Step == operator.Began {
			runs[e.Run] = map[operator.Step]operator.Entry{}
			turns = append(turns, turn{replica: replica, key: e.Key, steps: runs[e.Run]})
		}
		if e.Run != 0 {
			runs[e.Run][e.Step] = e
		}
	}
	terms := termsIn(journal, renewDeadline)
	for i := range turns {
		t := &turns[i]
		var limits []time.Time
		for _, term := range terms {
			election := term.lease == operator.ElectionID
			if term.from.Before(t.steps[operator.Began].At) && election == (mode == operator.Unsharded || operator.ControllerOf(t.key) == operator.Solo) {
				t.deadline = term.until
			}
			if election {
				limits = append(limits, term.until) // A leader's slots end with its term.
			}
		}
		if limits = append(limits, t.deadline); t.did(operator.Ended) {
			limits = append(limits, t.steps[operator.Ended].At)
		}
		t.over = slices.MinFunc(limits, time.Time.Compare)
	}
	return turns
}

// faultsIn returns what the turns of all replicas have done wrong, and how often a key
// came to another replica after a write.
func faultsIn(turns []turn) (faults []string, handOvers int) {
	slices.SortFunc(turns, func(a, b turn) int { return a.steps[operator.Began].At.Compare(b.steps[operator.Began].At) })
	holder, writer := map[string]turn{}, map[string]turn{}
	for _, t := range turns {
		if t.deadline.IsZero() {
			faults = append(faults, fmt.Sprintf("%s had no lease", t))
		}
		if late := t.steps[operator.Sent].At.Sub(t.deadline); t.did(operator.Sent) && late >= 0 {
			faults = append(faults, fmt.Sprintf("%s passed the fence %s after its deadline", t, late))
		}
		start := t.steps[operator.Began].At
		if !start.Before(t.over) {
			continue // It was paused on its way from the worker's check to the reconciler.
		}
		if last := holder[t.key]; start.Before(last.over) {
			faults = append(faults, fmt.Sprintf("%s overlaps %s", t, last))
		}
		holder[t.key] = t
		if last := writer[t.key]; t.did(operator.Read) && t.version(operator.Read) < last.version(operator.Stored) {
			faults = append(faults, fmt.Sprintf("%s read version %d, but %s had written %d", t, t.version(operator.Read), last, last.version(operator.Stored)))
		} else if last.did(operator.Stored) && last.replica != t.replica {
			handOvers++
			delete(writer, t.key)
		}
		// A request that was past the check at the deadline may land at any time.
		if t.did(operator.Stored) && t.steps[operator.Stored].At.Before(t.over) {
			writer[t.key] = t
		}
	}
	return faults, handOvers
}
