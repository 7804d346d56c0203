package jsonedit

import (
	"bytes"
	"errors"
	"slices"
)

// MergePatch returns the JSON merge patch that turns one object into another. Both must come from an encoder.
// Its members are sorted by key at every level, since programs and their tests compare patches as text.
func MergePatch(from, to []byte) ([]byte, error) {
	roots, err := parseEncoded(from, to)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(roots, func(root value) bool { return !root.is('{') && !root.is('n') }) {
		return nil, errors.New("a document is not a JSON object")
	}
	o := output{make([]byte, 0, min(len(to), 1<<10))}
	o.writeChanges(roots[0].object(), roots[1].object())
	return o.out, nil
}

// writeChanges writes the merge patch between two objects, and reports whether it has a member.
func (o *output) writeChanges(from, to object) bool {
	var changed []value
	for key, field := range to.fields() {
		if !field.same(from.get(key)) {
			changed = append(changed, key)
		}
	}
	for key := range from.fields() {
		if !to.get(key).exists() {
			changed = append(changed, key)
		}
	}
	o.out = append(o.out, '{')
	empty := len(o.out)
	for _, key := range sorted(changed) {
		start := len(o.out)
		if o.key(key); !o.writeChange(from.get(key), to.get(key)) {
			o.out = o.out[:start]
		}
	}
	hasMembers := len(o.out) > empty
	o.out = append(o.out, '}')
	return hasMembers
}

// writeChange reports false if the two values differ only in the order of their members.
func (o *output) writeChange(from, to value) bool {
	switch {
	case !to.exists():
		o.out = append(o.out, "null"...)
	case from.is('{') && to.is('{'):
		return o.writeChanges(from.object(), to.object())
	default:
		o.writeSorted(to)
	}
	return !alike(from, to)
}

// alike is same, but for the order of members.
func alike(a, b value) bool {
	switch {
	case a.same(b):
		return true
	case a.is('[') && b.is('['):
		return slices.EqualFunc(a.items(), b.items(), alike)
	case !a.is('{') || !b.is('{'):
		return false
	}
	ours, theirs := a.object(), b.object()
	for key, field := range ours.fields() {
		if !alike(field, theirs.get(key)) {
			return false
		}
	}
	for key := range theirs.fields() {
		if !ours.get(key).exists() {
			return false
		}
	}
	return true
}

func (o *output) writeSorted(v value) {
	switch {
	case v.is('{'):
		keys := make([]value, 0, 8)
		for key := range v.object().fields() {
			keys = append(keys, key)
		}
		o.out = append(o.out, '{')
		for _, key := range sorted(keys) {
			o.key(key)
			o.writeSorted(key.following())
		}
		o.out = append(o.out, '}')
	case v.is('['):
		o.out = append(o.out, '[')
		for _, item := range v.items() {
			o.separate()
			o.writeSorted(item)
		}
		o.out = append(o.out, ']')
	default:
		o.copy(v)
	}
}

func sorted(keys []value) []value {
	slices.SortFunc(keys, func(a, b value) int { return bytes.Compare(a.text(), b.text()) })
	return keys
}
