package sharding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vane/vane/internal/replica/handover"
)

// standing is what the leader knows of a member.
type standing struct {
	sighting
	// vanished says that its Lease is gone, which the member may not know yet.
	vanished bool
}

// next returns the table that follows t, and whether it differs. Whoever is not among
// members must be known to have stopped for good. Slots go to those that eligible accepts.
func (t table) next(members map[string]standing, eligible func(name string) bool) (table, bool) {
	n := t
	n.Epoch, n.Holders = t.Epoch+1, map[string]share{}
	for name := range t.Holders {
		if _, alive := members[name]; !alive {
			n.noteFreed(nil)
		}
	}
	var takers []string
	free, strangers := everySlot(), false
	for _, name := range slices.Sorted(maps.Keys(members)) {
		m := members[name]
		before, holds := t.Holders[name]
		s := before.after(m.report, t.ID)
		if s != before {
			n.noteFreed(m.report.Written)
		}
		if !m.vanished {
			s.Replica, s.LeaseSeconds = m.replica, m.leaseSeconds
		}
		n.Holders[name] = s
		free = free.without(s.Slots).without(s.Yielding)
		switch r := m.report; {
		case r.Table != t.ID:
			// A holder of ours whose report is lost or unreadable has only what we gave it.
			strangers = strangers || !holds && !r.left()
		case !r.Leaving && !m.vanished && eligible(name):
			takers = append(takers, name)
		}
	}
	if strangers {
		free = Set{} // A member of an earlier table may hold any slot.
	}

	quotas := n.quotas(takers)
	for _, name := range slices.Sorted(maps.Keys(n.Holders)) {
		s := n.Holders[name]
		if surplus := s.Slots.without(s.Slots.first(quotas[name])); !surplus.empty() {
			s.Slots, s.Yielding, s.Asked = s.Slots.without(surplus), s.Yielding.with(surplus), n.Epoch
		}
		given := free.first(quotas[name] - s.Slots.Len())
		s.Slots, free = s.Slots.with(given), free.without(given)
		if s.Yielding.empty() {
			s.Asked = 0
		}
		n.Holders[name] = s
		if s.Slots.empty() && s.Yielding.empty() {
			delete(n.Holders, name)
		}
	}
	if maps.Equal(n.Holders, t.Holders) {
		return t, false
	}
	return n, true
}

// noteFreed takes in that a holder has lost slots, and what it has told of its writes.
// Of a watch that it leaves out, nothing is known any more.
func (t *table) noteFreed(written handover.Versions) {
	floors := make(map[string]floor, len(written))
	for watch, version := range written {
		f, known := t.Written[watch]
		if !known {
			f.After = t.Freed
		}
		f.Version = max(f.Version, version)
		floors[watch] = f
	}
	t.Written, t.Freed = floors, t.Epoch
}

// writtenAfter returns versions that show the writes in all slots freed after an epoch.
func (t table) writtenAfter(epoch uint64) handover.Versions {
	versions := handover.Versions{}
	for watch, f := range t.Written {
		if f.After <= epoch {
			versions[watch] = f.Version
		}
	}
	return versions
}

// after returns s less the slots that r proves its member to have let go of.
func (s share) after(r report, tableID string) share {
	switch {
	case r.Table != tableID:
	case r.Leaving:
		s.Slots, s.Yielding = s.Slots.within(r.Held), s.Yielding.within(r.Held)
	case r.Epoch >= s.Asked:
		// An older report may lack a slot only because the member had yet to take it up.
		s.Yielding = s.Yielding.within(r.Held)
	}
	return s
}

// quotas divides the slots evenly. The remainder goes to those who have most already,
// so that no slot moves for its sake.
func (t table) quotas(takers []string) map[string]int {
	slices.SortFunc(takers, func(a, b string) int {
		return cmp.Or(cmp.Compare(t.Holders[b].Slots.Len(), t.Holders[a].Slots.Len()), cmp.Compare(a, b))
	})
	quotas := make(map[string]int, len(takers))
	for i, name := range takers {
		quotas[name] = Slots / len(takers)
		if i < Slots%len(takers) {
			quotas[name]++
		}
	}
	return quotas
}

// sighting is a member's Lease as it was read.
type sighting struct {
	report       report // zero if unreadable
	version      string
	replica      string
	leaseSeconds int32
}

// roster is a leader's judgement of which members may still be at work. It times a
// Lease from when it first saw it, and a member from when it sent its renewal, so
// the member always gives up first, and no two clocks need agree.
type roster map[string]*entry

type entry struct {
	standing
	expires time.Time
	over    bool // the member will never work again
}

// observe takes in the members' Leases and the table as they were at one moment, no
// later than now.
func (r roster) observe(leases map[string]sighting, t table, now time.Time) {
	expiry := func(s sighting) time.Time { return now.Add(time.Duration(s.leaseSeconds) * time.Second) }
	for name, s := range leases {
		if e := r[name]; e == nil || e.vanished || e.version != s.version {
			r[name] = &entry{standing: standing{sighting: s}, expires: expiry(s), over: s.report.left() || e != nil && e.over}
		}
	}
	for name, s := range t.Holders {
		if r[name] == nil {
			r[name] = &entry{standing: standing{sighting: sighting{leaseSeconds: s.LeaseSeconds}}}
		}
	}
	for name, e := range r {
		if _, present := leases[name]; present {
			continue
		}
		if !e.vanished {
			// It may have been renewed just before it was deleted.
			e.vanished, e.expires = true, expiry(e.sighting)
		}
		e.over = e.over || !now.Before(e.expires)
		if _, holds := t.Holders[name]; e.over && !holds {
			delete(r, name)
		}
	}
}

// depose ends the members that were fenced by an earlier term of the election, which
// saves waiting for a crashed leader twice. All that the roster knows must have been
// read while the caller led, and before its own member could say so.
func (r roster) depose() {
	for _, e := range r {
		e.over = e.over || e.report.Leader
	}
}

// removable returns the Leases to delete, each only if it still has that version. For
// one that has run out, that proves that it was not renewed: call removed then.
func (r roster) removable(t table, now time.Time) map[string]string {
	versions := map[string]string{}
	for name, e := range r {
		// While the table names it, the Lease tells the next leader that it has left.
		_, holds := t.Holders[name]
		if !e.vanished && (e.over && !holds || !e.over && !now.Before(e.expires)) {
			versions[name] = e.version
		}
	}
	return versions
}

func (r roster) removed(name string) {
	if e := r[name]; e != nil {
		e.over = true
	}
}

// members returns those that may still be at work, and those whose report says that they aren't.
func (r roster) members() map[string]standing {
	members := map[string]standing{}
	for name, e := range r {
		if !e.over || e.report.left() {
			members[name] = e.standing
		}
	}
	return members
}

// untilExpiry returns the time until the next Lease runs out, or limit if that is less.
func (r roster) untilExpiry(now time.Time, limit time.Duration) time.Duration {
	for _, e := range r {
		if left := e.expires.Sub(now); !e.over && left > 0 {
			limit = min(limit, left)
		}
	}
	return limit
}
