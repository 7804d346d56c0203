package sharding

import (
	"maps"
	"slices"
	"sync"
)

// recentPerSlot is how many keys of a slot Recent is sure to have. It has at most twice that.
const recentPerSlot = 128

// Recent remembers the keys that were last noted in each slot, for the day on which
// this replica gets the slot. The zero value is ready, and safe for concurrent use.
type Recent[K comparable] struct {
	mu    sync.Mutex
	slots [Slots]struct{ newer, older map[K]struct{} } // no key is in both
}

// Note remembers key, and returns how many others it forgot to make room.
func (r *Recent[K]) Note(slot Slot, key K) (forgotten int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.slots[slot]
	if _, known := s.newer[key]; known {
		return 0
	}
	delete(s.older, key)
	if s.newer == nil || len(s.newer) == recentPerSlot {
		forgotten = len(s.older)
		s.newer, s.older = map[K]struct{}{}, s.newer
	}
	s.newer[key] = struct{}{}
	return forgotten
}

// Keys returns what is remembered of slot.
func (r *Recent[K]) Keys(slot Slot) []K {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.slots[slot]
	return slices.AppendSeq(slices.Collect(maps.Keys(s.older)), maps.Keys(s.newer))
}
