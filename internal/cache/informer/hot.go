package informer

import (
	goruntime "runtime"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/decode"
)

const (
	// hotBudget bounds the bytes of all hot objects in the process.
	hotBudget = 8 << 20
	// A view has hotSlots slots once it has had as many reads.
	hotBits  = 8
	hotSlots = 1 << hotBits
	// A record is judged when it has had hotStreak reads with no other in its slot between them.
	// Keeping it costs as much as about ten reads.
	hotStreak = 64
)

var hotBytes atomic.Int64

// hotObject is a record's object, as a function that copies it.
type hotObject struct {
	record   *store.Record
	copyInto func(runtime.Object)
}

// hotObjects keeps the objects that a view reads again and again decoded, since copying one is
// quicker than decoding it, and a copy shares its strings however long they are.
//
// An object may take the share of half the budget that it has of the view's reads. So one that
// every reconcile reads is kept, as are all of a small kind, and reads across a large kind keep nothing.
type hotObjects struct {
	reads atomic.Uint32
	slots atomic.Pointer[[hotSlots]hotSlot]
}

// hotSlot serves the records whose versions hash to it. Concurrent reads may lose counts.
type hotSlot struct {
	kept atomic.Pointer[hotObject]
	// The streak is of the record with this version, and began at that read of the view.
	version, began, streak atomic.Uint32
}

func slotOf(slots *[hotSlots]hotSlot, r *store.Record) (_ *hotSlot, version uint32) {
	version = uint32(r.Version())
	return &slots[version*0x9e3779b9>>(32-hotBits)], version
}

// get counts a read of r, and returns its object if that is kept. Otherwise it may return the slot
// to offer it to.
func (h *hotObjects) get(r *store.Record) (_ *hotObject, due *hotSlot) {
	now, slots := h.reads.Add(1), h.slots.Load()
	if slots == nil {
		if now == hotSlots {
			h.slots.Store(new([hotSlots]hotSlot))
		}
		return nil, nil
	}
	slot, version := slotOf(slots, r)
	if kept := slot.kept.Load(); kept != nil && kept.record == r {
		return kept, nil
	} else if kept != nil {
		return nil, nil // Two that took turns would cost more than they save.
	}
	switch {
	case slot.version.Load() != version:
		slot.version.Store(version)
		slot.began.Store(now)
		slot.streak.Store(1)
	case slot.streak.Add(1) == hotStreak:
		return nil, slot
	}
	return nil, nil
}

// offer keeps the object of r, unless it has too few reads for its size or can't be copied.
func (h *hotObjects) offer(slot *hotSlot, r *store.Record, decoder store.Decoder) {
	reads := int64(h.reads.Load() - slot.began.Load())
	fits := func(size int64) bool { return size*reads <= hotBudget/2*hotStreak && hotBytes.Load()+size <= hotBudget }
	// A guess saves most of the decodes that would be in vain. Decoding makes an object at
	// least about four times as large, but for long values.
	if stored := int64(r.Size()); !fits(stored + 3*min(stored, 8<<10)) {
		slot.version.Store(0)
		return
	}
	obj, err := decoder.Decode(r)
	if err != nil {
		return
	}
	copyInto, size := decode.Copier(obj)
	if copyInto == nil || !fits(size) {
		return
	}
	if hotBytes.Add(size) > hotBudget { // another read has taken the room
		hotBytes.Add(-size)
		return
	}
	kept := &hotObject{r, copyInto}
	goruntime.AddCleanup(kept, func(size int64) { hotBytes.Add(-size) }, size)
	slot.kept.Store(kept)
}

// forget drops the object of a record that has been replaced. r may be nil.
func (h *hotObjects) forget(r *store.Record) {
	if slots := h.slots.Load(); slots != nil && r != nil {
		slot, _ := slotOf(slots, r)
		if kept := slot.kept.Load(); kept != nil && kept.record == r {
			slot.kept.CompareAndSwap(kept, nil)
		}
	}
}

// clear forgets all.
func (h *hotObjects) clear() {
	h.slots.Store(nil)
	h.reads.Store(0)
}
