package jsonedit

import (
	"reflect"
	"slices"
)

// Carry makes an edit of a Go value in the document that the value was read from, and changes
// nothing else there. [Edit.Replay], which serves defaulting, lets all of the value's zero fields in.
//
//	original  {"spec":{"every":"60m","keep":"90d","ports":[{"name":"a","tls":true}]}}
//	Before    {"spec":{"every":"1h0m0s","count":0,"ports":[{"name":"a"}]}}
//	After     {"spec":{"every":"1h0m0s","count":0,"ports":[{"name":"b"},{"name":"a"}]}}
//	result    {"spec":{"keep":"90d","every":"60m","ports":[{"name":"b"},{"name":"a","tls":true}]}}
type Carry struct {
	// Before and After are the value's encodings on either side of the edit.
	Before, After []byte
	// Type is the value's. It tells what was removed from what was only emptied.
	Type reflect.Type

	// Transformed says that Before is not simply the decoded document: items of its lists
	// may have been dropped, added or moved.
	Transformed bool
	// Fill brings along the zero fields that the type always writes, and the document lacks.
	// Without it, they come only in a struct that is new to the document.
	Fill bool
}

// Into returns the edited document. All three texts must be valid JSON.
func (c Carry) Into(original []byte) ([]byte, error) {
	roots, err := parseEncoded(original, c.Before, c.After)
	if err != nil {
		return nil, err
	}
	w := carrier{c, output{make([]byte, 0, len(original)+len(c.After)/2)}}
	w.write(member{goType: c.Type}, roots[0], roots[1], roots[2])
	return w.out, nil
}

type carrier struct {
	Carry
	output
}

// write handles a node that after has. The other two may be absent.
func (c *carrier) write(m member, original, before, after value) {
	switch untouched := before.same(after) && original.exists(); {
	case untouched && !c.Fill:
		c.copy(original)
	case after.is('{') && (original.is('{') || isMissing(original)):
		c.writeObject(m.goType, original.object(), before.object(), after.object())
	case after.is('[') && (original.is('[') || c.Transformed && isMissing(original)):
		c.writeList(m, original.items(), before.items(), after.items())
	case untouched:
		c.copy(original)
	default:
		c.copy(after)
	}
}

func (c *carrier) writeObject(t reflect.Type, original, before, after object) {
	c.out = append(c.out, '{')
	for key, field := range original.fields() {
		if isMissing(after.get(key)) {
			c.writeUnseen(t, key, field, before.get(key), after.get(key))
		}
	}
	fill := kindOf(t) == reflect.Struct && (c.Fill || isMissing(original.value))
	for key, edited := range after.fields() {
		written, old := original.get(key), before.get(key)
		switch {
		case written.exists() && edited.is('n'): // written above
		case written.exists(), !old.same(edited), fill && !edited.is('n'):
			c.key(key)
			c.write(memberOf(t, key), written, old, edited)
		}
	}
	c.out = append(c.out, '}')
}

// writeUnseen handles a member of the document that the edited value lacks, or has as null. What the
// value never had of it stays.
func (c *carrier) writeUnseen(t reflect.Type, key, original, before, after value) {
	m, start := memberOf(t, key), len(c.out)
	c.key(key)
	empty := len(c.out) + len("{}")
	switch {
	case !before.exists(), before.same(after):
		c.copy(original)
		return
	case original.is('{') && OnlyEmptied(t, string(key.text())):
		c.writeObject(m.goType, original.object(), before.object(), object{})
	case original.is('[') && kindOf(t) != reflect.Map:
		c.writeList(m, original.items(), before.items(), nil)
	}
	if len(c.out) > empty {
		return
	}
	c.out = c.out[:start]
	if after.exists() {
		c.key(key)
		c.copy(after)
	}
}

// writeList writes the items of after. Those that a transform has hidden follow the
// item that they followed before.
func (c *carrier) writeList(m member, original, before, after []value) {
	places, hidden := c.align(original, before)
	if len(before) == 0 && len(after) > 0 && !m.merges && !slices.ContainsFunc(original, hasIdentity) {
		// Items with no identity make one value, such as a command line, and the edit has set it.
		clear(hidden)
	}
	sources := matchIdentical(before, after)
	// An edit may add an item that is there already, but hidden. It has then stated all of it.
	found := newMatching(len(original), len(after))
	for to, from := range sources {
		if from != unmatched && places[from] != unmatched {
			found.pair(places[from], to)
		}
	}
	kept := slices.Clone(found.taken)
	for at := range original {
		found.taken[at] = !hidden[at]
	}
	found.pairByKey(original, after, content)
	found.pairByKey(original, after, identity)
	for at := range original {
		kept[at] = kept[at] || hidden[at] && found.taken[at]
	}

	writeHiddenFrom := func(at int) {
		for ; at < len(original) && !kept[at]; at++ {
			if hidden[at] {
				c.separate()
				c.copy(original[at])
			}
		}
	}
	c.out = append(c.out, '[')
	writeHiddenFrom(0)
	for to, edited := range after {
		var old value
		if sources[to] != unmatched {
			old = before[sources[to]]
		}
		switch at := found.source[to]; {
		case at != unmatched:
			c.separate()
			if hidden[at] {
				c.copy(edited)
			} else {
				c.write(member{goType: itemType(m.goType)}, original[at], old, edited)
			}
			writeHiddenFrom(at + 1)
		case !old.same(edited): // or else the transform has added it
			c.separate()
			c.copy(edited)
		}
	}
	c.out = append(c.out, ']')
}

// align returns where original has each item of before, and which of its items before lacks.
func (c *carrier) align(original, before []value) (places []int, hidden []bool) {
	places, hidden = slices.Repeat([]int{unmatched}, len(before)), make([]bool, len(original))
	if !c.Transformed && len(original) == len(before) {
		for i := range places {
			places[i] = i
		}
		return places, hidden
	}
	for at, shown := range matchIdentical(before, original) {
		if hidden[at] = shown == unmatched; !hidden[at] {
			places[shown] = at
		}
	}
	return places, hidden
}
