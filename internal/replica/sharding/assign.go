package sharding

import (
	"cmp"
	"maps"
	"slices"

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
