package jsonedit

import (
	"cmp"
	"slices"
)

const unmatched = -1

// These keep the cost of comparing by similarity linear.
const (
	// maxReach is how many changed items on either side an item is compared with. It
	// shrinks where an edit touches so many that there would be over maxCandidates pairs.
	maxReach      = 16
	maxCandidates = 1 << 17

	// similarityDepth is how many levels of an item count. Deeper ones would be read again
	// for every list around them.
	similarityDepth = 8
)

// match returns, for each item of after, the index of the item of before that it came
// from, or unmatched. An item's unknown fields follow it by this, when the edit inserts,
// removes or reorders. Go values have no identity, so it goes by similarity.
func match(before, after []value) []int {
	m := matchByContent(before, after)
	m.pairByKey(before, after, name)
	m.pairBySimilarity(before, after)
	// An item that changed beyond recognition but kept its place.
	for i := range min(len(before), len(after)) {
		m.pair(i, i)
	}
	return m.source
}

// matchIdentical is match for an edit that may replace items, which a defaulter doesn't. An item is
// taken for another with a different identity, or with few of its values, only in the same place.
func matchIdentical(before, after []value) []int {
	m := matchByContent(before, after)
	// Where several items have one name, as volume mounts may, their other values come first.
	count := map[uint64]int{}
	for _, item := range before {
		if id := identity(item); id.exists() {
			count[id.hash()]++
		}
	}
	m.pairByKey(before, after, func(item value) value {
		if id := identity(item); id.exists() && count[id.hash()] == 1 {
			return id
		}
		return value{}
	})
	oldGaps, newGaps := gaps(m.taken, func(taken bool) bool { return taken }), gaps(m.source, func(from int) bool { return from != unmatched })
	m.apart = func(from, to int) bool {
		if old, edited := identity(before[from]), identity(after[to]); old.exists() && edited.exists() {
			return !old.same(edited)
		}
		// An item that has also passed another must have kept most of its values.
		return oldGaps[from] != newGaps[to] && similarity(before[from], after[to], similarityDepth) <= 0
	}
	m.pairBySimilarity(before, after)
	m.pairByKey(before, after, identity)
	m.apart = func(from, to int) bool { return !editedInPlace(before[from], after[to]) }
	for i := range min(len(before), len(after)) {
		m.pair(i, i)
	}
	return m.source
}

// gaps returns, for each item, how many paired ones precede it.
func gaps[T any](items []T, paired func(T) bool) []int {
	counts := make([]int, len(items))
	for i := 1; i < len(items); i++ {
		if counts[i] = counts[i-1]; paired(items[i-1]) {
			counts[i]++
		}
	}
	return counts
}

func matchByContent(before, after []value) *matching {
	m := newMatching(len(before), len(after))
	if len(before) == len(after) {
		for i := range after {
			if before[i].same(after[i]) {
				m.pair(i, i)
			}
		}
	}
	m.pairByKey(before, after, content)
	return m
}

type matching struct {
	source []int  // by index in after
	taken  []bool // by index in before
	// apart, if set, rules pairs out.
	apart func(from, to int) bool
}

func newMatching(before, after int) *matching {
	return &matching{source: slices.Repeat([]int{unmatched}, after), taken: make([]bool, before)}
}

// pair joins two items, unless either has a partner.
func (m *matching) pair(from, to int) {
	if !m.taken[from] && m.source[to] == unmatched && (m.apart == nil || !m.apart(from, to)) {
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

// pairByKey joins items that have a key and the same one, in their order.
func (m *matching) pairByKey(before, after []value, key func(item value) value) {
	olds, news := m.rest()
	waiting := map[uint64][]int{}
	for _, from := range olds {
		if k := key(before[from]); k.exists() {
			waiting[k.hash()] = append(waiting[k.hash()], from)
		}
	}
	for _, to := range news {
		if k := key(after[to]); k.exists() && len(waiting[k.hash()]) > 0 {
			m.pair(waiting[k.hash()][0], to)
			waiting[k.hash()] = waiting[k.hash()][1:]
		}
	}
}

func content(item value) value { return item }

// name is what identifies an item in most of Kubernetes' lists.
func name(item value) value { return textOf(item, `"name"`) }

// identity is an item's name, or the type of a condition.
func identity(item value) value {
	if id := name(item); id.exists() || !textOf(item, `"status"`).exists() {
		return id
	}
	return textOf(item, `"type"`)
}

func hasIdentity(item value) bool { return identity(item).exists() }

// textOf returns the item's member with that quoted key, if it is a string and not empty.
func textOf(item value, quoted string) value {
	for key, field := range item.members() {
		if string(key.raw()) == quoted && field.is('"') && !isZero(field) {
			return field
		}
	}
	return value{}
}

// editedInPlace reports whether an item has become the one in its place, and was not replaced by it. If it was
// renamed, it must have other values, and have kept them all. Any other must have kept a value, unless it had only one.
func editedInPlace(old, edited value) bool {
	values := similarity(old, old, similarityDepth)
	kept := (values + similarity(old, edited, similarityDepth)) / 2
	if hasIdentity(old) && hasIdentity(edited) {
		return name(old).exists() && kept > 0 && kept == values-1
	}
	return kept > 0 || values <= 1
}

// pairBySimilarity joins items that kept at least half of their values: the most alike
// first, and among those the nearest.
func (m *matching) pairBySimilarity(before, after []value) {
	type candidate struct{ from, to, similarity, distance int }
	var candidates []candidate
	olds, news := m.rest()
	reach := min(maxReach, maxCandidates/(2*len(olds)+1))
	for rank, from := range olds {
		for other := max(0, rank-reach); other < min(len(news), rank+reach+1); other++ {
			to := news[other]
			if score := similarity(before[from], after[to], similarityDepth); score >= 0 {
				candidates = append(candidates, candidate{from, to, score, max(rank-other, other-rank)})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(b.similarity-a.similarity, a.distance-b.distance)
	})
	for _, c := range candidates {
		m.pair(c.from, c.to)
	}
}

// similarity counts the values of old that edited kept, less those that it changed.
// Additions, and zero values that were filled in, are what defaulting does: they count
// neither way.
func similarity(old, edited value, depth int) int {
	score := 0
	switch {
	case depth < 0 || isZero(old):
	case old.is('{'):
		fields := edited.object()
		for key, field := range old.members() {
			score += similarity(field, fields.get(key), depth-1)
		}
	case old.is('['):
		olds, news := old.items(), edited.items()
		for i := range min(len(olds), len(news)) {
			score += similarity(olds[i], news[i], depth-1)
		}
	case old.same(edited):
		score = 1
	default:
		score = -1
	}
	return score
}

func isZero(v value) bool {
	switch string(v.raw()) {
	case "null", `""`, "false", "0":
		return true
	}
	return false
}
