package jsonedit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// member is what a Go type says of one key. It is zero if the type says nothing.
type member struct {
	goType   reflect.Type
	required bool // by a schema that is made from the type
}

// staysOut reports whether a document that lacks the member is better off without its zero value.
// Go writes a struct even if it is optional. That lets the server fill in the defaults of its
// fields, but if one of them is required, the server would judge a value that nobody chose.
func (m member) staysOut(zero value) bool {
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
