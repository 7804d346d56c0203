// Package slots has sets of slots, the units in which work moves between replicas, and says
// which slot a namespace is in.
package slots

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Slot is the hash of a key or of a namespace.
type Slot uint32

// Range is the slots from First to Last, with both.
type Range struct{ First, Last Slot }

// rangeSize is how many bytes a Range takes in a Set.
const rangeSize = 8

// Set is an immutable set of slots, which == compares. The zero Set is empty. As text it is a
// list of ranges, such as "0-255,300".
type Set struct {
	// ranges are in ascending order, and no two touch.
	ranges string
}

// All has every slot.
var All = Of(Range{0, math.MaxUint32})

// Of returns the slots that are in any of the ranges.
func Of(ranges ...Range) Set {
	ranges = slices.Clone(ranges)
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	var packed []byte
	for i := 0; i < len(ranges); {
		r := ranges[i]
		for i++; i < len(ranges) && uint64(ranges[i].First) <= uint64(r.Last)+1; i++ {
			r.Last = max(r.Last, ranges[i].Last)
		}
		packed = pack(packed, r)
	}
	return Set{string(packed)}
}

func pack(packed []byte, r Range) []byte {
	return binary.BigEndian.AppendUint64(packed, uint64(r.First)<<32|uint64(r.Last))
}

// NumRanges returns how many ranges s has.
func (s Set) NumRanges() int { return len(s.ranges) / rangeSize }

func (s Set) at(i int) Range {
	both := binary.BigEndian.Uint64([]byte(s.ranges[i*rangeSize:][:rangeSize]))
	return Range{Slot(both >> 32), Slot(both)}
}

// Ranges returns the ranges of s in ascending order.
func (s Set) Ranges() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i := 0; i < s.NumRanges() && yield(s.at(i)); i++ {
		}
	}
}

// Has reports whether slot is in s.
func (s Set) Has(slot Slot) bool {
	i := sort.Search(s.NumRanges(), func(i int) bool { return s.at(i).Last >= slot })
	return i < s.NumRanges() && s.at(i).First <= slot
}

// Empty reports whether s has no slot.
func (s Set) Empty() bool { return s.ranges == "" }

// Len returns the number of slots in s.
func (s Set) Len() (n int64) {
	for r := range s.Ranges() {
		n += int64(r.Last-r.First) + 1
	}
	return n
}

// With returns the slots that are in either set.
func (s Set) With(other Set) Set {
	if other.Empty() {
		return s
	}
	return All.Without(All.Without(s).Without(other))
}

// Within returns the slots that are in both sets.
func (s Set) Within(other Set) Set { return s.Without(s.Without(other)) }

// Without returns the slots of s that other lacks.
func (s Set) Without(other Set) Set {
	if s.Empty() || other.Empty() {
		return s
	}
	packed := make([]byte, 0, 16*rangeSize)
	i := 0
	for r := range s.Ranges() {
		next := int64(r.First) // the first slot of r that is still in question
		for ; i < other.NumRanges() && other.at(i).First <= r.Last; i++ {
			hole := other.at(i)
			if int64(hole.First) > next {
				packed = pack(packed, Range{Slot(next), hole.First - 1})
			}
			next = max(next, int64(hole.Last)+1)
			if hole.Last > r.Last {
				break // It may reach into the next range too.
			}
		}
		if next <= int64(r.Last) {
			packed = pack(packed, Range{Slot(next), r.Last})
		}
	}
	return Set{string(packed)}
}

func (s Set) String() string {
	var parts []string
	for r := range s.Ranges() {
		if r.First == r.Last {
			parts = append(parts, fmt.Sprint(r.First))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", r.First, r.Last))
		}
	}
	return strings.Join(parts, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Set) UnmarshalText(text []byte) error {
	if *s = (Set{}); len(text) == 0 {
		return nil
	}
	var ranges []Range
	for part := range strings.SplitSeq(string(text), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			return fmt.Errorf("%q is not a slot or a range of slots", part)
		}
		ranges = append(ranges, Range{Slot(first), Slot(last)})
	}
	*s = Of(ranges...)
	return nil
}
