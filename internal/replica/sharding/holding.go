package sharding

import "github.com/vane/vane/internal/replica/handover"

// holding is a member's side of the hand-over: which slots it may work on, and which
// it is still working on.
type holding struct {
	name    string
	table   table  // the last that it followed; at first only the ID is set
	changed uint64 // the epoch in which it last found its share changed
	leaving bool

	// A slot that is granted is first prepared and then opened. Both sets lie within granted.
	granted, preparing, open Set
	// The caches show the writes in the slots that were freed up to the epoch caughtUp,
	// and will up to catchingUp once prepared.
	caughtUp, catchingUp uint64

	running [Slots]int32
	busy    Set // the slots whose running is not zero
}

// follow takes in a table. One that isn't the continuation of ours ends the membership.
func (h *holding) follow(t table) {
	if h.leaving || t.ID != h.table.ID || t.Epoch < h.table.Epoch {
		h.leave()
		return
	}
	// If every member answered every table, a join would cost the square of their number.
	if t.Holders[h.name] != h.table.Holders[h.name] {
		h.changed = t.Epoch
	}
	h.table = t
	h.grant(t.Holders[h.name].Slots)
}

func (h *holding) leave() {
	h.leaving = true
	h.grant(Set{})
}

func (h *holding) grant(slots Set) {
	h.granted, h.preparing, h.open = slots, h.preparing.within(slots), h.open.within(slots)
}

// prepare reports whether there are new slots. If so, the caches must reach the versions
// before prepared is called, and the server's present state where there is none.
func (h *holding) prepare() (_ handover.Versions, news bool) {
	if h.preparing = h.granted.without(h.open); h.preparing.empty() {
		return nil, false
	}
	h.catchingUp = h.table.Freed
	return h.table.writtenAfter(h.caughtUp), true
}

// prepared opens the slots that have been ours ever since prepare, and returns them.
func (h *holding) prepared() Set {
	gained := h.preparing
	h.open, h.preparing, h.caughtUp = h.open.with(gained), Set{}, h.catchingUp
	return gained
}

// enter reports whether a reconcile in slot may begin. If so, exit must follow.
func (h *holding) enter(slot Slot) bool {
	if !h.open.Has(slot) {
		return false
	}
	h.running[slot]++
	h.busy.add(slot)
	return true
}

// exit reports whether that was the last reconcile of a slot that we are giving up.
func (h *holding) exit(slot Slot) bool {
	if h.running[slot]--; h.running[slot] > 0 {
		return false
	}
	h.busy.remove(slot)
	return !h.granted.Has(slot)
}

// state returns what to report, and whether the leader may take slots back on reading
// it. The report must then tell of the writes that had finished by now.
func (h *holding) state() (_ state, yielding bool) {
	s := state{Version: formatVersion, Table: h.table.ID, Epoch: h.changed, Held: h.granted.with(h.busy), Leaving: h.leaving}
	return s, h.leaving || !h.table.Holders[h.name].Yielding.empty()
}
