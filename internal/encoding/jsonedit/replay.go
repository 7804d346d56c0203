package jsonedit

import (
	"reflect"
	"strings"
)

// Edit is a change that was made to a Go value.
type Edit struct {
	// Before and After are the value's encodings on either side of the change.
	Before, After []byte

	// Type is the value's. Its tags tell which structs a document may leave out.
	Type reflect.Type

	// Prune removes the fields that After lacks, even if Before lacks them too.
	Prune bool
}

// Replay carries the edit over to original, the document that the value was decoded from.
//
// The result is After, except where that would undo what the document says and the edit
// didn't touch: it keeps the fields that the Go type lacks, the spelling of values such as
// quantities, and the absence of nulls and of optional structs that have required fields. All
// else that the type writes comes along, zero or not: a schema requires it, or has defaults in it.
func (e Edit) Replay(original []byte) ([]byte, error) {
	roots, err := parse(original, e.Before, e.After)
	if err != nil {
		return nil, err
	}
	r := replayer{e.Prune, output{make([]byte, 0, max(len(original), len(e.After)))}}
	r.write(e.Type, roots[0], roots[1], roots[2])
	return r.out, nil
}

type replayer struct {
	prune bool
	output
}

func isMissing(v value) bool { return !v.exists() || v.is('n') }

// write handles a node that after has. The other two may be absent, and t may be nil.
func (r *replayer) write(t reflect.Type, original, before, after value) {
	switch {
	case original.same(after):
		r.copy(original)
	case after.is('{') && (original.is('{') || isMissing(original)):
		r.writeObject(t, original.object(), before.object(), after.object())
	case after.is('[') && original.is('[') && len(original.items()) == len(before.items()):
		r.writeList(itemType(t), original.items(), before.items(), after.items())
	case before.same(after) && !isMissing(original):
		r.copy(original)
	default:
		r.copy(after)
	}
}

func (r *replayer) writeObject(t reflect.Type, original, before, after object) {
	r.out = append(r.out, '{')
	for key, field := range original.fields() {
		if !r.prune && !before.get(key).exists() && !after.get(key).exists() {
			r.key(key)
			r.copy(field)
		}
	}
	for key, edited := range after.fields() {
		written, old, m := original.get(key), before.get(key), memberOf(t, key)
		switch {
		case !isMissing(written) || !old.same(edited) || !m.omitsZero(edited):
			r.key(key)
			r.write(m.goType, written, old, edited)
		case written.exists():
			r.key(key)
			r.copy(written)
		}
	}
	r.out = append(r.out, '}')
}

func (r *replayer) writeList(t reflect.Type, original, before, after []value) {
	r.out = append(r.out, '[')
	for i, source := range match(before, after) {
		r.separate()
		if source == unmatched {
			r.copy(after[i])
		} else {
			r.write(t, original[source], before[source], after[i])
		}
	}
	r.out = append(r.out, ']')
}

// omitsZero reports whether a document that lacks the member is better off without its zero value.
// Go writes a struct even if it is optional. That lets the server fill in the defaults of its
// fields, but if one of them is required, the server would judge a value that nobody chose.
func (m member) omitsZero(zero value) bool {
	if zero.is('n') {
		return true
	}
	if m.required || m.goType == nil || m.goType.Kind() != reflect.Struct {
		return false
	}
	// Kubernetes' own types get their defaults from its code.
	if from := m.goType.PkgPath(); strings.HasPrefix(from, "k8s.io/api/") || strings.HasPrefix(from, "k8s.io/apimachinery/") {
		return true
	}
	for _, inner := range membersOf(m.goType) {
		if inner.required {
			return true
		}
	}
	return !zero.is('{')
}
