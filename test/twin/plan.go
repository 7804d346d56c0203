// Package twin runs the same operators on controller-runtime and on Vane, under the same
// faults, and checks that Vane does no worse. README.md describes it.
package twin

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// kind is a sort of fault. Its value describes it.
type kind string

const (
	internalError kind = "500"
	unavailable   kind = "503"
	throttled     kind = "429"
	unauthorized  kind = "401"
	forbidden     kind = "403"
	lost          kind = "lost response"
	timedOut      kind = "504 for a stored write"
	lag           kind = "lagging watch"
	cut           kind = "cut watch"
	gap           kind = "watch that resumes too late"
	crash         kind = "crash"
	restart       kind = "restart"
)

var (
	refusingKinds = []kind{internalError, unavailable, throttled, unauthorized, forbidden}
	kinds         = append([]kind{lost, timedOut, lag, cut, gap, crash, restart}, refusingKinds...)
)

// methods are the requests that a fault meets. Reads include lists, watches and discovery.
type methods string

const (
	anyMethod methods = "requests"
	reads     methods = "reads"
	writes    methods = "writes"
)

// A fault lasts for a round. It names requests by what they ask for, never by their place
// among the others, so it is the same for two programs that make different ones.
type fault struct {
	kind     kind
	resource string  // empty for all
	methods  methods // empty unless the fault answers requests
	// spares lets every second attempt at a request through.
	spares bool
	// retryAfter asks the client to wait for a second.
	retryAfter bool
	// cuts breaks the open watches as the round begins, so that new ones meet the fault.
	cuts bool
}

func (f fault) String() string {
	text := string(f.kind)
	for _, part := range []struct {
		applies bool
		text    string
	}{
		{f.retryAfter, " with Retry-After"}, {f.methods != "", " on " + string(f.methods)}, {f.resource != "", " of " + f.resource},
		{f.spares, ", at every second attempt"}, {f.cuts, ", after a cut"},
	} {
		if part.applies {
			text += part.text
		}
	}
	return text
}

// A round is a time in which faults hold and a user makes changes. Then both twins get time to recover.
type round struct {
	faults []fault
	// cleanCuts ends a cut watch as a server does, and not with an error.
	cleanCuts bool
	length    time.Duration
	// changes seed the user's edits, which are spread over the length.
	changes []uint64
}

func (r round) String() string {
	names := []string{}
	for _, f := range r.faults {
		names = append(names, f.String())
	}
	return fmt.Sprintf("%s of [%s]", r.length, strings.Join(names, "; "))
}

const (
	roundsPerMatch  = 4
	changesPerRound = 8
)

// plan returns the rounds of a scenario for a seed. The operator starts in the first,
// after its changes, and meets a refusal.
func plan(seed uint64, scenario string, resources []string) []round {
	name := fnv.New64()
	_, _ = name.Write([]byte(scenario))
	r := rand.New(rand.NewPCG(seed, name.Sum64()))

	rounds := make([]round, roundsPerMatch)
	for i := range rounds {
		next := &rounds[i]
		for range changesPerRound {
			next.changes = append(next.changes, r.Uint64())
		}
		next.length = pick(r, time.Second, 2*time.Second, 2*time.Second, 3*time.Second, 5*time.Second)
		next.cleanCuts = pick(r, false, true)
		if i == 0 {
			next.faults = []fault{{kind: pick(r, refusingKinds...), methods: anyMethod, resource: pick(r, resources...)}}
			continue
		}
		for _, k := range r.Perm(len(kinds))[:1+r.IntN(3)] {
			next.faults = append(next.faults, newFault(r, kinds[k], resources))
		}
	}
	return rounds
}

func newFault(r *rand.Rand, k kind, resources []string) fault {
	f := fault{kind: k}
	if k != crash && k != restart {
		f.resource = pick(r, "", pick(r, resources...))
	}
	switch {
	case k == lost || k == timedOut:
		f.methods, f.spares = writes, pick(r, false, true)
	case slices.Contains(refusingKinds, k):
		f.methods, f.spares = pick(r, anyMethod, reads, writes), pick(r, false, false, true)
		f.retryAfter = (k == unavailable || k == throttled) && pick(r, false, true)
		f.cuts = f.methods != writes && pick(r, false, true)
	}
	return f
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }
