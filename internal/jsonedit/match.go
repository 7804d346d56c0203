package jsonedit

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
)

const unmatched = -1

// reach is how many changed items on either side an item is compared with. It keeps
// the cost linear when an edit touches every item of a long list.
const reach = 16

// match returns, for each item of after, the index of the item of before that it came
// from, or unmatched. An item's unknown fields follow it by this, when the edit inserts,
// removes or reorders. Go values have no identity, so it goes by likeness.
func match(before, after list) []int {
	m := matching{source: slices.Repeat([]int{unmatched}, len(after)), taken: make([]bool, len(before))}
	sameLength := len(before) == len(after)

	if sameLength {
		for i := range after {
			if reflect.DeepEqual(before[i], after[i]) {
				m.pair(i, i)
			}
		}
	}
	m.pairByKey(before, after, content)
	m.pairByKey(before, after, name)
	m.pairByLikeness(before, after)
	if sameLength {
		// An item that changed beyond recognition but kept its place.
		for i := range after {
			m.pair(i, i)
		}
	}
	return m.source
}

type matching struct {
	source []int  // by index in after
	taken  []bool // by index in before
}

// pair joins two items, unless either has a partner.
func (m *matching) pair(from, to int) {
	if !m.taken[from] && m.source[to] == unmatched {
		m.taken[from], m.source[to] = true, from
	}
}

// rest returns the indexes of the items that have no partner yet.
func (m *matching) rest() (before, after []int) {
	for i, taken := range m.taken {
		if !taken {
			before = append(before, i)
		}
	}
	for i, source := range m.source {
		if source == unmatched {
			after = append(after, i)
		}
	}
	return before, after
}

// pairByKey joins items with the same non-empty key, in their order.
func (m *matching) pairByKey(before, after list, key func(any) string) {
	olds, news := m.rest()
	waiting := map[string][]int{}
	for _, from := range olds {
		if k := key(before[from]); k != "" {
			waiting[k] = append(waiting[k], from)
		}
	}
	for _, to := range news {
		if k := key(after[to]); len(waiting[k]) > 0 {
			m.pair(waiting[k][0], to)
			waiting[k] = waiting[k][1:]
		}
	}
}

func content(item any) string {
	encoded, _ := json.Marshal(item) // it was decoded from JSON
	return string(encoded)
}

// name is what identifies an item in most of Kubernetes' lists.
func name(item any) string {
	fields, _ := item.(object)
	name, _ := fields["name"].(string)
	return name
}

// pairByLikeness joins items that kept at least half of their values: the most alike
// first, and among those the nearest.
func (m *matching) pairByLikeness(before, after list) {
	type candidate struct{ from, to, likeness, distance int }
	var candidates []candidate
	olds, news := m.rest()
	for rank, from := range olds {
		for other := max(0, rank-reach); other < min(len(news), rank+reach+1); other++ {
			to := news[other]
			if score := likeness(before[from], after[to]); score >= 0 {
				candidates = append(candidates, candidate{from, to, score, max(rank-other, other-rank)})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(b.likeness-a.likeness, a.distance-b.distance)
	})
	for _, c := range candidates {
		m.pair(c.from, c.to)
	}
}

// likeness counts the values of old that edited kept, less those that it changed.
// Additions, and zero values that were filled in, are what defaulting does: they count
// neither way.
func likeness(old, edited any) int {
	score := 0
	switch old := old.(type) {
	case object:
		edited, _ := edited.(object)
		for key, value := range old {
			score += likeness(value, edited[key])
		}
	case list:
		edited, _ := edited.(list)
		for i := range min(len(old), len(edited)) {
			score += likeness(old[i], edited[i])
		}
	default:
		switch old {
		case nil, "", false, json.Number("0"):
		case edited:
			score = 1
		default:
			score = -1
		}
	}
	return score
}
