package keyqueue

import (
	"hash/maphash"
	"sync"
	"weak"
)

const (
	minSlots = 16
	// A set shrinks when it has so many slots for each item.
	sparse = 64
	// used is set in every hash, so that zero marks a free slot.
	used = 1 << 31
)

var seed = maphash.MakeSeed()

func hashOf[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) | used }

// extend returns the hash of a name within whatever has the given hash.
func extend(hash uint32, name string) uint32 {
	if name == "" {
		return hash | used
	}
	return 31*hash + uint32(maphash.String(seed, name)) | used
}

// hashSet holds pointers by their hashes. Unlike a map, it stores no keys, hashes nothing itself,
// and gives its memory back.
type hashSet[T any] struct {
	slots[T]
	len int
	// vacated is the largest set of slots that it has left, blank, until the garbage collector takes it.
	// Keys come in bursts, and the next burst then needs no rehash for each doubling.
	vacated weak.Pointer[slots[T]]
}

// An item is at the slot of its hash, or as soon after as there is room. Their number is a power of two.
type slots[T any] struct {
	hashes []uint32
	items  []*T
}

func makeSlots[T any](n int) slots[T] { return slots[T]{make([]uint32, n), make([]*T, n)} }

func (s *hashSet[T]) mask() uint32 { return uint32(len(s.hashes) - 1) }

// find returns the item with that hash which matches, or nil.
func (s *hashSet[T]) find(hash uint32, matches func(*T) bool) *T {
	if s.len == 0 {
		return nil
	}
	for i := hash & s.mask(); s.hashes[i] != 0; i = (i + 1) & s.mask() {
		if s.hashes[i] == hash && matches(s.items[i]) {
			return s.items[i]
		}
	}
	return nil
}

func (s *hashSet[T]) add(hash uint32, item *T) {
	s.len++
	if s.len > len(s.hashes)/5*4 {
		s.grow()
	}
	s.put(hash, item)
}

func (s *hashSet[T]) put(hash uint32, item *T) {
	i := hash & s.mask()
	for s.hashes[i] != 0 {
		i = (i + 1) & s.mask()
	}
	s.hashes[i], s.items[i] = hash, item
}

// slotOf must be given an item of the set.
func (s *hashSet[T]) slotOf(hash uint32, item *T) uint32 {
	i := hash & s.mask()
	for s.items[i] != item {
		i = (i + 1) & s.mask()
	}
	return i
}

func (s *hashSet[T]) replace(hash uint32, item, with *T) { s.items[s.slotOf(hash, item)] = with }

func (s *hashSet[T]) remove(hash uint32, item *T) {
	gap, mask := s.slotOf(hash, item), s.mask()
	// A search stops at a free slot, so each item that has had to pass this one moves up.
	for i := (gap + 1) & mask; s.hashes[i] != 0; i = (i + 1) & mask {
		if (i-s.hashes[i])&mask >= (i-gap)&mask {
			s.hashes[gap], s.items[gap], gap = s.hashes[i], s.items[i], i
		}
	}
	s.hashes[gap], s.items[gap] = 0, nil
	s.len--
	if len(s.hashes) > 16*minSlots && s.len < len(s.hashes)/sparse {
		s.shrink()
	}
}

func (s *hashSet[T]) grow() {
	if large := s.vacated.Value(); large != nil && len(large.hashes) > len(s.hashes) && s.len >= 2*len(large.hashes)/sparse {
		s.vacated = weak.Pointer[slots[T]]{}
		s.moveTo(*large)
	} else {
		s.moveTo(makeSlots[T](max(minSlots, 2*len(s.hashes))))
	}
}

func (s *hashSet[T]) shrink() {
	old := s.slots
	s.moveTo(makeSlots[T](len(s.hashes) / 16))
	if large := s.vacated.Value(); large == nil || len(large.hashes) < len(old.hashes) {
		clear(old.hashes)
		clear(old.items)
		s.vacated = weak.Make(&old)
	}
}

func (s *hashSet[T]) moveTo(blank slots[T]) {
	old := s.slots
	s.slots = blank
	for i, hash := range old.hashes {
		if hash != 0 {
			s.put(hash, old.items[i])
		}
	}
}

// all yields each item. None may be added or removed meanwhile.
func (s *hashSet[T]) all(yield func(*T) bool) {
	for _, item := range s.items {
		if item != nil && !yield(item) {
			return
		}
	}
}

// index finds the entry of a key, which it hashes once for its whole stay.
type index[K, S comparable] struct {
	hashSet[Entry[K, S]]
	spare sync.Pool // of blank entries
}

func (x *index[K, S]) find(key K, hash uint32) *Entry[K, S] {
	return x.hashSet.find(hash, func(e *Entry[K, S]) bool { return e.Key == key })
}

// findOrAdd returns key's entry, which is blank if it is new.
func (x *index[K, S]) findOrAdd(key K, hash uint32) (e *Entry[K, S], isNew bool) {
	if e = x.find(key, hash); e != nil {
		return e, false
	}
	if e, _ = x.spare.Get().(*Entry[K, S]); e == nil {
		e = &Entry[K, S]{}
	}
	e.Key, e.hash = key, hash
	x.add(hash, e)
	return e, true
}

// remove forgets e, which must not be used afterwards.
func (x *index[K, S]) remove(e *Entry[K, S]) {
	x.hashSet.remove(e.hash, e)
	*e = Entry[K, S]{}
	x.spare.Put(e)
}
