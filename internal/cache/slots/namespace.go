package slots

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// OfNamespace returns the slot of a namespace: the upper half of the 64-bit FNV-1a hash by which
// the API server's ShardSelector goes. That is part of a stored format.
//
// The upper bits of this hash hardly depend on a name's last characters. Of 1,024 equal ranges, about
// twenty have all of tenant-000 to tenant-999. So slots are this small, and shares differ in width.
func OfNamespace[S string | []byte](namespace S) Slot {
	const offset, prime = 14695981039346656037, 1099511628211
	hash := uint64(offset)
	for i := range len(namespace) {
		hash = (hash ^ uint64(namespace[i])) * prime
	}
	return Slot(hash >> 32)
}

// HasNamespace reports whether the slot of a namespace is in s.
func (s Set) HasNamespace(namespace string) bool { return s.Has(OfNamespace(namespace)) }

// MaxSelectorRanges keeps a request's URL below the 8 kB that proxies commonly allow.
const MaxSelectorRanges = 64

// Selector returns a ShardSelector for the namespaces in s, which must not be empty. For [All] that is "".
// Beyond MaxSelectorRanges, it also selects the narrowest gaps between the ranges.
func (s Set) Selector() string {
	if surplus := s.NumRanges() - MaxSelectorRanges; surplus > 0 {
		var gaps []Range
		for i := range s.NumRanges() - 1 {
			gaps = append(gaps, Range{s.at(i).Last + 1, s.at(i+1).First - 1})
		}
		slices.SortStableFunc(gaps, func(a, b Range) int { return cmp.Compare(a.Last-a.First, b.Last-b.First) })
		s = s.With(Of(gaps[:surplus]...))
	}
	if s == All {
		return ""
	}
	var terms []string
	for r := range s.Ranges() {
		end := "100000000" // 2⁶⁴ has a digit more
		if r.Last < math.MaxUint32 {
			end = fmt.Sprintf("%08x", r.Last+1)
		}
		terms = append(terms, fmt.Sprintf("shardRange(object.metadata.namespace,'0x%08x00000000','0x%s00000000')", r.First, end))
	}
	return strings.Join(terms, "||")
}
