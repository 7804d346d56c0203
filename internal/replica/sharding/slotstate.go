package sharding

import "github.com/vane/vane/internal/replica/handover"

// slotState is a member's side of the hand-over: which slots it may work on, and which
// it is still working on.
type slotState struct {
	name       string
	assignment assignment // the last that it followed; at first only the ID is set
	changed    uint64     // the epoch in which it last found its share changed
	leaving    bool

	// A slot that is granted is first prepared and then opened. Both sets lie within granted.
	granted, preparing, open Set
	// The caches show the writes in the slots that were freed up to the epoch caughtUp,
	// and will up to catchingUp once prepared.
	caughtUp, catchingUp uint64

	running [Slots]int32
	busy    Set // the slots whose running is not zero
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
	}
	s.assignment = a
	s.grant(a.Holders[s.name].Slots)
}

func (s *slotState) leave() {
	s.leaving = true
	s.grant(Set{})
}

func (s *slotState) grant(slots Set) {
	s.granted, s.preparing, s.open = slots, s.preparing.within(slots), s.open.within(slots)
}

// prepare reports whether there are new slots. If so, the caches must reach the versions
// before prepared is called, and the server's present state where there is none.
func (s *slotState) prepare() (_ handover.Versions, gaining bool) {
	s.preparing = s.granted.without(s.open)
	if s.preparing.empty() {
		return nil, false
	}
	s.catchingUp = s.assignment.Freed
	return s.assignment.writtenAfter(s.caughtUp), true
}

// prepared opens the slots that have been ours ever since prepare, and returns them.
func (s *slotState) prepared() Set {
	gained := s.preparing
	s.open, s.preparing, s.caughtUp = s.open.with(gained), Set{}, s.catchingUp
	return gained
}

// enter reports whether a reconcile in slot may begin. If so, exit must follow.
func (s *slotState) enter(slot Slot) bool {
	if !s.open.Has(slot) {
		return false
	}
	s.running[slot]++
	s.busy.add(slot)
	return true
}

// exit reports whether that was the last reconcile of a slot that we are giving up.
func (s *slotState) exit(slot Slot) bool {
	s.running[slot]--
	if s.running[slot] > 0 {
		return false
	}
	s.busy.remove(slot)
	return !s.granted.Has(slot)
}

// status returns what to report, and whether the leader may take slots back on reading
// it. The report must then tell of the writes that had finished by now.
func (s *slotState) status() (_ status, yielding bool) {
	st := status{Version: formatVersion, Assignment: s.assignment.ID, Epoch: s.changed, Held: s.granted.with(s.busy), Leaving: s.leaving}
	return st, s.leaving || !s.assignment.Holders[s.name].Yielding.empty()
}
