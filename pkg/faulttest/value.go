package faulttest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

type form uint8

const (
	scalar   form = iota
	mapping       // it has fields
	multiset      // it has items, whose order doesn't count
	varying       // it differs between clean runs
)

// fieldValue is an object or a field of one, as the normalizer leaves it. Merging those of
// clean runs leaves what they agree on. A nil *fieldValue is an absent value.
type fieldValue struct {
	form   form
	text   string // of a scalar, as JSON
	fields map[string]*fieldValue
	open   bool // the mapping may have further fields
	items  []*fieldValue
}

// merge returns what a and b have in common.
func merge(a, b *fieldValue) *fieldValue {
	switch {
	case a == nil || b == nil || a.form != b.form || a.text != b.text || len(a.items) != len(b.items):
		return &fieldValue{form: varying}
	case a.form == mapping:
		both := &fieldValue{form: mapping, fields: map[string]*fieldValue{}}
		for name, field := range a.fields {
			if other := b.fields[name]; other != nil {
				both.fields[name] = merge(field, other)
			}
		}
		// A field that one lacks may have a random name.
		both.open = a.open || b.open || len(both.fields) < max(len(a.fields), len(b.fields))
		return both
	case a.form == multiset:
		both := &fieldValue{form: multiset}
		for i, partner := range pair(a.items, b.items) {
			both.items = append(both.items, merge(a.items[i], b.items[partner]))
		}
		return both
	}
	return a
}

// mismatch is a field in which a value differs from the expected one.
type mismatch struct {
	path      string
	want, got *fieldValue
}

func (m mismatch) String() string {
	switch {
	case m.want == nil:
		return fmt.Sprintf("%s is %s, and should be absent", m.path, m.got.brief())
	case m.got == nil:
		return fmt.Sprintf("%s is absent, and should be %s", m.path, m.want.brief())
	}
	return fmt.Sprintf("%s is %s, and should be %s", m.path, m.got.brief(), m.want.brief())
}

// mismatches returns nothing if got fits want.
func mismatches(path string, want, got *fieldValue) (found []mismatch) {
	switch {
	case want == nil && got == nil, want != nil && want.form == varying:
		return nil
	case want == nil || got == nil || want.form != got.form || want.text != got.text:
		return []mismatch{{path, want, got}}
	}
	names := slices.Collect(maps.Keys(want.fields))
	if !want.open {
		names = slices.AppendSeq(names, maps.Keys(got.fields))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = append(found, mismatches(strings.TrimPrefix(path+"."+name, "."), want.fields[name], got.fields[name])...)
	}

	partners := pair(want.items, got.items)
	for i, partner := range partners {
		var item *fieldValue
		if partner >= 0 {
			item = got.items[partner]
		}
		found = append(found, mismatches(path+want.items[i].label(), want.items[i], item)...)
	}
	for i, item := range got.items {
		if !slices.Contains(partners, i) {
			found = append(found, mismatch{path + item.label(), nil, item})
		}
	}
	return found
}

// pair returns for each of wants the index of its partner in gots, or -1 if they have
// run out. As many pairs as possible fit exactly, and the rest are the closest.
func pair(wants, gots []*fieldValue) []int {
	distance := make([][]int, len(wants))
	for i, want := range wants {
		for _, got := range gots {
			distance[i] = append(distance[i], want.distanceTo(got))
		}
	}
	partners, owners := slices.Repeat([]int{-1}, len(wants)), slices.Repeat([]int{-1}, len(gots))

	// An item that fits several may have to give way to one that fits only its partner.
	var place func(i int, tried []bool) bool
	place = func(i int, tried []bool) bool {
		for j := range gots {
			if distance[i][j] == 0 && !tried[j] {
				if tried[j] = true; owners[j] < 0 || place(owners[j], tried) {
					partners[i], owners[j] = j, i
					return true
				}
			}
		}
		return false
	}
	for i := range wants {
		place(i, make([]bool, len(gots)))
	}

	for {
		bestI, bestJ := -1, -1
		for i := range wants {
			for j := range gots {
				if partners[i] < 0 && owners[j] < 0 && (bestI < 0 || distance[i][j] < distance[bestI][bestJ]) {
					bestI, bestJ = i, j
				}
			}
		}
		if bestI < 0 {
			return partners
		}
		partners[bestI], owners[bestJ] = bestJ, bestI
	}
}

// distanceTo is zero if got fits s. Items of one name are closer than any others.
func (s *fieldValue) distanceTo(got *fieldValue) int {
	const renamed = 1 << 20
	distance := len(mismatches("", s, got))
	if distance > 0 && s.label() != got.label() {
		distance += renamed
	}
	return distance
}

// label tells an item of a list from the others, where Kubernetes' conventions do.
func (s *fieldValue) label() string {
	for _, key := range []string{"name", "type"} {
		if field := s.fields[key]; field != nil && field.form == scalar {
			return "[" + strings.Trim(field.text, `"`) + "]"
		}
	}
	return "[]"
}

// String returns a form like JSON, which is the same for equal values.
func (s *fieldValue) String() string {
	var parts []string
	switch s.form {
	case scalar:
		return s.text
	case mapping:
		for _, name := range slices.Sorted(maps.Keys(s.fields)) {
			parts = append(parts, name+": "+s.fields[name].String())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case multiset:
		for _, item := range s.items {
			parts = append(parts, item.String())
		}
		slices.Sort(parts)
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return "<varies>"
}

func (s *fieldValue) brief() string { return clip(s.String(), 160) }

func clip(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return text
}
