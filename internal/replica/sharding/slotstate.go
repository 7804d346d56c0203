package sharding

import (
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/replica/handover"
)

// slotState is a member's side of the hand-over: which slots it may work on, and which
// it is still working on.
type slotState struct {
	name       string
	assignment assignment // the last that it followed; at first only the version and ID are set
	changed    uint64     // the epoch in which it last found its share changed
	leaving    bool

	// A slot that is granted is first prepared and then opened. Both sets lie within granted.
	granted, preparing, open slots.Set
	// The caches show the writes in the slots that were freed up to the epoch caughtUp,
	// and will up to catchingUp once prepared.
	caughtUp, catchingUp uint64

	running map[slots.Slot]int // counts reconciles, and has no zeros
}

// follow takes an assignment. One that isn't the continuation of ours ends the membership.
func (s *slotState) follow(a assignment) {
	if s.leaving || a.ID != s.assignment.ID || a.Epoch < s.assignment.Epoch {
		s.leave()
		return
	}
	// If every member answered every assignment, a join would cost the square of their number.
	if a.Holders[s.name] != s.assignment.Holders[s.name] {
		s.changed = a.Epoch
		s.grant(a.Holders[s.name].Slots)
	}
	s.assignment = a
}

func (s *slotState) leave() {
	s.leaving = true
	s.grant(slots.Set{})
}

func (s *slotState) grant(set slots.Set) {
	s.granted, s.preparing, s.open = set, s.preparing.Within(set), s.open.Within(set)
}

// prepare reports whether there are new slots. If so, the caches must reach the versions
// before prepared is called, and the server's present state where there is none.
func (s *slotState) prepare() (_ handover.Versions, gaining bool) {
	s.preparing = s.granted.Without(s.open)
	if s.preparing.Empty() {
		return nil, false
	}
	s.catchingUp = s.assignment.Freed
	return s.assignment.writtenAfter(s.caughtUp), true
}

// prepared opens the slots that have been ours ever since prepare, and returns them.
func (s *slotState) prepared() slots.Set {
	gained := s.preparing
	s.open, s.preparing, s.caughtUp = s.open.With(gained), slots.Set{}, s.catchingUp
	return gained
}

// enter reports whether a reconcile in slot may begin. If so, exit must follow.
func (s *slotState) enter(slot slots.Slot) bool {
	if !s.open.Has(slot) {
		return false
	}
	if s.running == nil {
		s.running = map[slots.Slot]int{}
	}
	s.running[slot]++
	return true
}

// exit reports whether that was the last reconcile of a slot that we are giving up.
func (s *slotState) exit(slot slots.Slot) bool {
	s.running[slot]--
	if s.running[slot] > 0 {
		return false
	}
	delete(s.running, slot)
	return !s.granted.Has(slot)
}

// busy returns the slots with a running reconcile.
func (s *slotState) busy() slots.Set {
	ranges := make([]slots.Range, 0, len(s.running))
	for slot := range s.running {
		ranges = append(ranges, slots.Range{First: slot, Last: slot})
	}
	return slots.Of(ranges...)
}

// inUse returns the slots in which a reconcile runs, or may begin.
func (s *slotState) inUse() slots.Set { return s.open.With(s.busy()) }

// status returns what to report, and whether the leader may take slots back on reading
// it. The report must then tell of the writes that had finished by now.
func (s *slotState) status() (_ status, yielding bool) {
	st := status{Version: s.assignment.Version, Assignment: s.assignment.ID, Epoch: s.changed, Held: s.granted.With(s.busy()), Leaving: s.leaving}
	return st, s.leaving || !s.assignment.Holders[s.name].Yielding.Empty()
}
