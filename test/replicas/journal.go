//go:build unix

package replicas

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type step string

// The steps of a reconcile, and the one of a Lease.
const (
	began   step = "began"
	read    step = "read"
	held    step = "held"
	sent    step = "sent" // At is from before the write was given to the client
	stored  step = "stored"
	refused step = "refused"
	ended   step = "ended"
	renewed step = "renewed" // Key is the Lease
)

// entry is one line of a replica's journal. All replicas read this machine's clock.
type entry struct {
	Step     step
	Run      int64
	Key      string
	Version  string
	At       time.Time
	Answered time.Time `json:",omitzero"`
}

// tenure is the time for which a replica could be sure of one Lease.
type tenure struct {
	lease       string
	from, until time.Time
}

func tenuresIn(journal []entry) (tenures []tenure) {
	for _, e := range journal {
		if e.Step != renewed {
			continue
		}
		if i := slices.IndexFunc(tenures, func(t tenure) bool { return t.lease == e.Key }); i < 0 {
			tenures = append(tenures, tenure{e.Key, e.At, e.At.Add(renewDeadline)})
		} else if e.Answered.Before(tenures[i].until) {
			tenures[i].until = e.At.Add(renewDeadline)
		}
	}
	return tenures
}

// turn is one reconcile.
type turn struct {
	replica, key string
	steps        map[step]entry
	// deadline ends the tenure in which it began, and is zero if there was none.
	deadline time.Time
	// over is when it ended or, if that is earlier, lost its right to the key.
	over time.Time
}

func (t turn) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s's run of %s (%s to %s)", t.replica, t.key, t.steps[began].At.Format(clock), t.over.Format(clock))
}

func (t turn) did(s step) bool { return t.steps[s].Step == s }

func (t turn) version(s step) uint64 {
	v, _ := strconv.ParseUint(t.steps[s].Version, 10, 64) // zero if it never got there
	return v
}

func turnsIn(replica string, journal []entry) (turns []turn) {
	runs := map[int64]map[step]entry{}
	for _, e := range journal {
		if e.Step == began {
			runs[e.Run] = map[step]entry{}
			turns = append(turns, turn{replica: replica, key: e.Key, steps: runs[e.Run]})
		}
		if e.Step != renewed {
			runs[e.Run][e.Step] = e
		}
	}
	tenures := tenuresIn(journal)
	for i := range turns {
		t := &turns[i]
		var limits []time.Time
		for _, tenure := range tenures {
			election := tenure.lease == electionID
			if tenure.from.Before(t.steps[began].At) && election == (controllerOf(t.key) == solo) {
				t.deadline = tenure.until
			}
			if election {
				limits = append(limits, tenure.until) // A leader's slots end with its term.
			}
		}
		if limits = append(limits, t.deadline); t.did(ended) {
			limits = append(limits, t.steps[ended].At)
		}
		t.over = slices.MinFunc(limits, time.Time.Compare)
	}
	return turns
}

// faultsIn returns what the turns of all replicas have done wrong, and how often a key
// came to another replica after a write.
func faultsIn(turns []turn) (faults []string, handOvers int) {
	slices.SortFunc(turns, func(a, b turn) int { return a.steps[began].At.Compare(b.steps[began].At) })
	holder, writer := map[string]turn{}, map[string]turn{}
	for _, t := range turns {
		if t.deadline.IsZero() {
			faults = append(faults, fmt.Sprintf("%s had no lease", t))
		}
		if late := t.steps[sent].At.Sub(t.deadline); t.did(sent) && late >= 0 {
			faults = append(faults, fmt.Sprintf("%s passed the fence %s after its deadline", t, late))
		}
		start := t.steps[began].At
		if !start.Before(t.over) {
			continue // It was paused on its way from the worker's check to the reconciler.
		}
		if last := holder[t.key]; start.Before(last.over) {
			faults = append(faults, fmt.Sprintf("%s overlaps %s", t, last))
		}
		holder[t.key] = t
		if last := writer[t.key]; t.did(read) && t.version(read) < last.version(stored) {
			faults = append(faults, fmt.Sprintf("%s read version %d, but %s had written %d", t, t.version(read), last, last.version(stored)))
		} else if last.did(stored) && last.replica != t.replica {
			handOvers++
			delete(writer, t.key)
		}
		// A request that was past the check at the deadline may land at any time.
		if t.did(stored) && t.steps[stored].At.Before(t.over) {
			writer[t.key] = t
		}
	}
	return faults, handOvers
}

func TestEachFaultShowsInTheJournals(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }
	renewal := func(seconds int) entry {
		return entry{Step: renewed, Key: electionID, At: at(seconds), Answered: at(seconds)}
	}
	do := func(s step, seconds int, version string) entry {
		return entry{Step: s, Run: 1, Key: solo + "-0", At: at(seconds), Version: version}
	}
	for want, journals := range map[string][2][]entry{
		"had no lease":     {{do(began, 1, "")}},
		"passed the fence": {{renewal(0), do(began, 1, ""), renewal(8), do(sent, 9, "")}},
		"overlaps":         {{renewal(0), do(began, 1, ""), do(ended, 3, "")}, {renewal(1), do(began, 2, "")}},
		"read version 6":   {{renewal(0), do(began, 1, ""), do(stored, 2, "7"), do(ended, 3, "")}, {renewal(4), do(began, 5, ""), do(read, 5, "6")}},
	} {
		faults, _ := faultsIn(append(turnsIn("a", journals[0]), turnsIn("b", journals[1])...))
		if len(faults) != 1 || !strings.Contains(faults[0], want) {
			t.Errorf("got %q, want one fault with %q", faults, want)
		}
	}
}
