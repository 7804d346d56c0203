package sharding

import (
	"maps"
	"slices"
	"time"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/election"
)

// planner is how a leader decides when namespaces move. Where they go is left to [census.divide].
//
// A gain costs a list, so a slot is promised to its next holder as soon as it is asked of the
// last, and a member is granted all that it was promised at once.
type planner struct {
	timing election.Timing

	// census is empty until a list has succeeded. listed is all that the last such list had.
	census, listed census
	listing        bool
	nextList       time.Time
	failures       int // of lists, in a row

	receivers []string
	// The receivers have changed that often: in all, before the last list began, and before
	// the last one that was answered began.
	changes, asked, answered int
	// firstChange is the first since the slots were last divided, or zero. It bounds all waits.
	firstChange, lastJoin time.Time

	// freeSince tells, by member, since when a slot that it was promised has been free.
	freeSince map[string]time.Time
}

// next is [assignment.next] for namespaces.
func (p *planner) next(a assignment, members map[string]memberLease, now time.Time) (assignment, bool) {
	n, receivers, free := a.reclaim(members, func(string) bool { return true })
	p.observe(receivers, now)

	plan := make(map[string]slots.Set, len(receivers))
	for _, name := range receivers {
		plan[name] = n.Holders[name].Slots.With(n.Holders[name].Promised)
	}
	planned := union(slices.Collect(maps.Values(plan)))
	switch {
	case len(receivers) == 0:
	case p.stale() && now.Before(p.firstChange.Add(p.timing.RetryPeriod)):
		// A fresh list of the namespaces is worth a short wait.
	case planned.Empty() && p.awaitsNewcomers(now, atStart), planned == slots.All && p.awaitsNewcomers(now, atJoin):
		// Newcomers wait for each other, unless a member has just left them its slots.
	case len(p.census) == 0:
		// An earlier leader may have known the namespaces, so a wide share needn't be a full one.
		plan, p.firstChange = evenCensus().divide(plan, false), time.Time{}
	default:
		plan, p.firstChange = p.census.divide(plan, true), time.Time{}
	}

	freeSince := map[string]time.Time{}
	for name, s := range n.Holders {
		s = s.yield(s.Slots.Without(plan[name]), n.Epoch)
		s.Promised = plan[name].Without(s.Slots)
		if ready := s.Promised.Within(free); !ready.Empty() {
			since, waiting := p.freeSince[name]
			if !waiting {
				since = now
			}
			freeSince[name] = since
			// Nobody works on free slots, so they don't wait long for the rest.
			if ready == s.Promised || now.Sub(since) >= p.timing.RetryPeriod {
				s.Slots, s.Promised = s.Slots.With(ready), s.Promised.Without(ready)
			}
		}
		n.put(name, s)
	}
	p.freeSince = freeSince
	if maps.Equal(n.Holders, a.Holders) {
		return a, false
	}
	return n, true
}

func (p *planner) observe(receivers []string, now time.Time) {
	if slices.Equal(receivers, p.receivers) {
		return
	}
	if slices.ContainsFunc(receivers, func(name string) bool { return !slices.Contains(p.receivers, name) }) {
		p.lastJoin = now
	}
	if p.firstChange.IsZero() {
		p.firstChange = now
	}
	p.receivers = receivers
	p.changes++
}

// joinWait is how long newcomers wait for more, in RetryPeriods: until none has joined for quiet, or for most in all.
type joinWait struct{ quiet, most float64 }

// Replicas that start together join up to a RetryPeriod apart, since each waits to see a renewal.
// The wait is longer while nobody has a slot, since the first would otherwise list all namespaces.
var atStart, atJoin = joinWait{quiet: 3, most: 7}, joinWait{quiet: 1.5, most: 5}

// awaitsNewcomers reports whether more may be about to join.
func (p *planner) awaitsNewcomers(now time.Time, wait joinWait) bool {
	since := func(t time.Time) float64 { return float64(now.Sub(t)) / float64(p.timing.RetryPeriod) }
	return !p.firstChange.IsZero() && since(p.firstChange) < wait.most && (since(p.lastJoin) < wait.quiet || p.stale())
}

// stale reports whether the members have changed since the namespaces were asked for.
func (p *planner) stale() bool { return p.answered != p.changes }

// beginList reports whether the namespaces are to be listed now. If so, one of
// listSucceeded, listAnswered and listFailed must follow.
func (p *planner) beginList(now time.Time) bool {
	if p.listing || p.asked == p.changes && now.Before(p.nextList) {
		return false
	}
	p.listing, p.asked = true, p.changes
	return true
}

// listPeriod is a minute with the default timings.
func (p *planner) listPeriod() time.Duration { return 4 * p.timing.LeaseDuration }

func (p *planner) listSucceeded(namespaces []string, now time.Time) {
	before := p.listed
	p.listed = newCensus(namespaces)
	p.census = p.listed
	if p.asked == p.answered && len(before) > 0 {
		// Unless slots are about to move anyway, a namespace counts only when it has lasted from one list to the next.
		p.census = slices.DeleteFunc(slices.Clone(p.listed), func(slot slots.Slot) bool {
			_, lasted := slices.BinarySearch(before, slot)
			return !lasted
		})
	}
	p.listAnswered(now)
}

// listAnswered ends the wait for a list. After a refusal, the census stays as it is.
func (p *planner) listAnswered(now time.Time) {
	p.listing, p.answered, p.failures, p.nextList = false, p.asked, 0, now.Add(p.listPeriod())
}

// listFailed has the list tried again soon. The census stays as it is.
func (p *planner) listFailed(now time.Time) {
	p.listing, p.nextList = false, now.Add(min(p.timing.RetryPeriod/4<<min(p.failures, 10), p.listPeriod()))
	p.failures++
}
