package sharding

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// Set is a set of slots. As text it is a list of ranges, such as "0-255,300".
type Set [Slots / 64]uint64

// Has reports whether slot is in s.
func (s Set) Has(slot Slot) bool { return s[slot/64]>>(slot%64)&1 == 1 }

// Len returns the number of slots in s.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All returns the slots of s in ascending order.
func (s Set) All() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(Slot(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func everySlot() (s Set) {
	for i := range s {
		s[i] = ^uint64(0)
	}
	return s
}

func (s Set) empty() bool       { return s == Set{} }
func (s *Set) add(slot Slot)    { s[slot/64] |= 1 << (slot % 64) }
func (s *Set) remove(slot Slot) { s[slot/64] &^= 1 << (slot % 64) }

func (s Set) with(other Set) Set {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

func (s Set) without(other Set) Set {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

func (s Set) within(other Set) Set { return s.without(s.without(other)) }

// first returns the n lowest slots of s, or all if it has fewer.
func (s Set) first(n int) (lowest Set) {
	for slot := range s.All() {
		if n--; n < 0 {
			break
		}
		lowest.add(slot)
	}
	return lowest
}

func (s Set) String() string {
	var ranges []string
	for slot := range s.All() {
		if slot > 0 && s.Has(slot-1) {
			continue
		}
		last := slot
		for last+1 < Slots && s.Has(last+1) {
			last++
		}
		if last == slot {
			ranges = append(ranges, strconv.Itoa(int(slot)))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", slot, last))
		}
	}
	return strings.Join(ranges, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Set) UnmarshalText(text []byte) error {
	*s = Set{}
	if len(text) == 0 {
		return nil
	}
	for part := range strings.SplitSeq(string(text), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= Slots {
			return fmt.Errorf("%q is not a slot or a range of slots from 0 to %d", part, Slots-1)
		}
		for slot := first; slot <= last; slot++ {
			s.add(Slot(slot))
		}
	}
	return nil
}
