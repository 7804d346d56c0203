package sharding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/handover"
)

// next returns the assignment that follows a, and whether it differs. Whoever is not among
// members must be known to have stopped for good. Slots go to those that eligible accepts.
func (a assignment) next(members map[string]memberLease, eligible func(name string) bool) (assignment, bool) {
	n, receivers, free := a.reclaim(members, eligible)

	// Ask for each member's surplus, and hand out the free slots.
	quotas := n.quotas(receivers)
	for _, name := range slices.Sorted(maps.Keys(n.Holders)) {
		s := n.Holders[name]
		s = s.yield(s.Slots.Without(first(s.Slots, quotas[name])), n.Epoch)
		given := first(free, quotas[name]-s.Slots.Len())
		s.Slots, s.Promised, free = s.Slots.With(given), slots.Set{}, free.Without(given)
		n.put(name, s)
	}
	if maps.Equal(n.Holders, a.Holders) {
		return a, false
	}
	return n, true
}

// reclaim begins the assignment that follows a, with a share for each member. It takes back the slots of
// members that have stopped, and those that members have given up. Only the receivers,
// which are sorted, may be given slots, and only the free ones.
func (a assignment) reclaim(members map[string]memberLease, eligible func(name string) bool) (n assignment, receivers []string, free slots.Set) {
	n = a
	n.Epoch, n.Holders = a.Epoch+1, map[string]share{}

	for name, s := range a.Holders {
		if _, alive := members[name]; !alive && s.holds() {
			n.noteFreed(nil)
		}
	}
	var taken []slots.Set
	for _, name := range slices.Sorted(maps.Keys(members)) {
		m := members[name]
		before, holds := a.Holders[name]
		s := before.after(m.report, a.ID)
		if s != before {
			n.noteFreed(m.report.Written)
		}
		if !m.deleted {
			s.Replica, s.LeaseSeconds = m.replica, m.leaseSeconds
		}
		n.Holders[name] = s
		taken = append(taken, s.Slots, s.Yielding)
		switch r := m.report; {
		case r.Assignment == a.ID && !r.Leaving && !m.deleted && eligible(name):
			receivers = append(receivers, name)
		case r.Assignment != a.ID && !holds && !r.left():
			// A member of an earlier assignment may hold any slot. But a holder in this one,
			// whose report is lost or unreadable, has only what it was given.
			taken = append(taken, slots.All)
		}
	}
	return n, receivers, a.Version.all().Without(union(taken))
}

func union(sets []slots.Set) slots.Set {
	var ranges []slots.Range
	for _, s := range sets {
		ranges = slices.AppendSeq(ranges, s.Ranges())
	}
	return slots.Of(ranges...)
}

// put stores a member's share, or drops it if it is empty.
func (a assignment) put(name string, s share) {
	if s.Yielding.Empty() {
		s.Asked = 0
	}
	a.Holders[name] = s
	if !s.holds() && s.Promised.Empty() {
		delete(a.Holders, name)
	}
}

// noteFreed notes that a holder has lost slots, and what it has reported of its writes.
// Of a partition that it leaves out, nothing is known any more.
func (a *assignment) noteFreed(written handover.Versions) {
	merged := make(map[string]minVersion, len(written))
	for partition, version := range written {
		v, known := a.Written[partition]
		if !known {
			v.After = a.Freed
		}
		v.Version = max(v.Version, version)
		merged[partition] = v
	}
	a.Written, a.Freed = merged, a.Epoch
}

// writtenAfter returns versions that show the writes in all slots freed after an epoch.
func (a assignment) writtenAfter(epoch uint64) handover.Versions {
	versions := handover.Versions{}
	for partition, v := range a.Written {
		if v.After <= epoch {
			versions[partition] = v.Version
		}
	}
	return versions
}

// holds reports whether the member may be at work.
func (s share) holds() bool { return !s.Slots.Empty() || !s.Yielding.Empty() }

// yield returns s after it was asked, in that epoch, to give up some of its slots.
func (s share) yield(surplus slots.Set, epoch uint64) share {
	if !surplus.Empty() {
		s.Slots, s.Yielding, s.Asked = s.Slots.Without(surplus), s.Yielding.With(surplus), epoch
	}
	return s
}

// after returns s less the slots that r proves its member to have given up.
func (s share) after(r report, assignmentID string) share {
	switch {
	case r.Assignment != assignmentID:
	case r.Leaving:
		s.Slots, s.Yielding = s.Slots.Within(r.Held), s.Yielding.Within(r.Held)
	case r.Epoch >= s.Asked:
		// An older report may lack a slot only because the member had yet to take it up.
		s.Yielding = s.Yielding.Within(r.Held)
	}
	return s
}

// quotas divides the slots evenly. The remainder goes to those who have most already,
// so that no slot moves for its sake.
func (a assignment) quotas(receivers []string) map[string]int64 {
	slices.SortFunc(receivers, func(x, y string) int {
		return cmp.Or(cmp.Compare(a.Holders[y].Slots.Len(), a.Holders[x].Slots.Len()), cmp.Compare(x, y))
	})
	quotas := make(map[string]int64, len(receivers))
	total, n := a.Version.all().Len(), int64(len(receivers))
	for i, name := range receivers {
		quotas[name] = total / n
		if int64(i) < total%n {
			quotas[name]++
		}
	}
	return quotas
}

// first returns the n lowest slots of s, or all if it has fewer.
func first(s slots.Set, n int64) slots.Set {
	var lowest []slots.Range
	for r := range s.Ranges() {
		if width := min(n, int64(r.Last-r.First)+1); width > 0 {
			lowest, n = append(lowest, slots.Range{First: r.First, Last: r.First + slots.Slot(width-1)}), n-width
		}
	}
	return slots.Of(lowest...)
}

// idle reports whether no member needs the election to stay reserved.
func (a assignment) idle(members map[string]memberLease) bool {
	for name := range a.Holders {
		if _, present := members[name]; !present {
			return false // It may not know yet that its Lease is gone.
		}
	}
	for _, m := range members {
		if r := m.report; r.Version == 0 || r.Reserved && !r.left() {
			return false
		}
	}
	return true
}

// liveness is a leader's judgement of which members may still be at work, by name. It times
// a Lease from when it first saw it, and a member from when it sent its renewal, so
// the member always gives up first, and no two clocks need agree.
type liveness map[string]*trackedMember

type trackedMember struct {
	memberLease
	expires time.Time
	stopped bool // the member will never work again
}

// observe takes the members' Leases and the assignment as they were at one moment, no
// later than now.
func (l liveness) observe(leases map[string]memberLease, a assignment, now time.Time) {
	expiry := func(lease memberLease) time.Time { return now.Add(time.Duration(lease.leaseSeconds) * time.Second) }
	for name, lease := range leases {
		if m := l[name]; m == nil || m.deleted || m.version != lease.version {
			l[name] = &trackedMember{memberLease: lease, expires: expiry(lease), stopped: lease.report.left() || m != nil && m.stopped}
		}
	}
	for name, s := range a.Holders {
		if l[name] == nil {
			l[name] = &trackedMember{memberLease: memberLease{leaseSeconds: s.LeaseSeconds}}
		}
	}
	for name, m := range l {
		if _, present := leases[name]; present {
			continue
		}
		if !m.deleted {
			// It may have been renewed just before it was deleted.
			m.deleted, m.expires = true, expiry(m.memberLease)
		}
		m.stopped = m.stopped || !now.Before(m.expires)
		if _, holds := a.Holders[name]; m.stopped && !holds {
			delete(l, name)
		}
	}
}

// expireFormerLeaders ends the members that were fenced by an earlier term of the election,
// which saves waiting for a crashed leader twice. All that l knows must have been read while
// the caller led, and before its own member could report that.
func (l liveness) expireFormerLeaders() {
	for _, m := range l {
		m.stopped = m.stopped || m.report.Leader
	}
}

// removable returns the Leases to delete, each only if it still has that version. For
// one that has run out, that proves that it was not renewed: call removed then.
func (l liveness) removable(a assignment, now time.Time) map[string]string {
	versions := map[string]string{}
	for name, m := range l {
		// While the assignment names it, the Lease tells the next leader that it has left.
		_, holds := a.Holders[name]
		if !m.deleted && (m.stopped && !holds || !m.stopped && !now.Before(m.expires)) {
			versions[name] = m.version
		}
	}
	return versions
}

func (l liveness) removed(name string) {
	if m := l[name]; m != nil {
		m.stopped = true
	}
}

// members returns those that may still be at work, and those whose report says that they aren't.
func (l liveness) members() map[string]memberLease {
	members := map[string]memberLease{}
	for name, m := range l {
		if !m.stopped || m.report.left() {
			members[name] = m.memberLease
		}
	}
	return members
}

// untilExpiry returns the time until the next Lease runs out, or limit if that is less.
func (l liveness) untilExpiry(now time.Time, limit time.Duration) time.Duration {
	for _, m := range l {
		if left := m.expires.Sub(now); !m.stopped && left > 0 {
			limit = min(limit, left)
		}
	}
	return limit
}
