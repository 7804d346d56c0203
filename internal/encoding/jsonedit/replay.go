package jsonedit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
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
	r := replayer{prune: e.Prune, out: make([]byte, 0, max(len(original), len(e.After)))}
	r.write(e.Type, roots[0], roots[1], roots[2])
	return r.out, nil
}

type replayer struct {
	prune bool
	out   []byte
}

func (r *replayer) copy(v value) { r.out = append(r.out, v.raw()...) }

// separate writes a comma, unless a container has only just been opened.
func (r *replayer) separate() {
	if last := r.out[len(r.out)-1]; last != '{' && last != '[' {
		r.out = append(r.out, ',')
	}
}

func (r *replayer) key(key value) {
	r.separate()
	r.copy(key)
	r.out = append(r.out, ':')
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

// member is what a Go type says of one key. It is zero if the type says nothing.
type member struct {
	goType   reflect.Type
	required bool // by a schema that is made from the type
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

// structs maps a reflect.Type to its map[string]member.
var structs sync.Map

func memberOf(t reflect.Type, key value) member {
	if t = indirect(t); t == nil || t.Kind() != reflect.Struct {
		return member{goType: itemType(t)}
	}
	return membersOf(t)[string(key.text())]
}

// membersOf includes those of inlined structs. Of two with one name, the shallower counts.
func membersOf(t reflect.Type) map[string]member {
	if known, ok := structs.Load(t); ok {
		return known.(map[string]member)
	}
	members := map[string]member{}
	inlined := []reflect.Type{t}
	for i := 0; i < len(inlined); i++ {
		for f := range inlined[i].Fields() {
			tag := strings.Split(f.Tag.Get("json"), ",")
			name, inner := cmp.Or(tag[0], f.Name), indirect(f.Type)
			if f.Anonymous && tag[0] == "" && inner.Kind() == reflect.Struct {
				if !slices.Contains(inlined, inner) {
					inlined = append(inlined, inner)
				}
			} else if _, taken := members[name]; !taken && f.IsExported() && name != "-" {
				members[name] = member{f.Type, !slices.Contains(tag[1:], "omitempty") && !slices.Contains(tag[1:], "omitzero")}
			}
		}
	}
	structs.Store(t, members)
	return members
}

// itemType returns the type of what a list or map holds, and nil for other types.
func itemType(t reflect.Type) reflect.Type {
	if t = indirect(t); t != nil && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map) {
		return t.Elem()
	}
	return nil
}

func indirect(t reflect.Type) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
