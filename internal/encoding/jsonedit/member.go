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
	merges   bool // it is a list whose items stand each for itself
}

// structs maps a reflect.Type to its map[string]member.
var structs sync.Map

// MemberType returns the Go type of what t has under a key, or nil if t doesn't say.
func MemberType(t reflect.Type, key string) reflect.Type { return memberNamed(t, []byte(key)).goType }

// OnlyEmptied reports whether an object that the encoder has left out under a key has merely lost its members.
// That holds for a field that is a map, and for a spec or a status. Any other struct, or a map's entry, was removed.
func OnlyEmptied(t reflect.Type, key string) bool {
	inner := MemberType(t, key)
	return kindOf(t) == reflect.Struct && inner != nil &&
		(inner.Kind() == reflect.Map || inner.Kind() == reflect.Struct && MemberType(t, "metadata") != nil)
}

// MergesItems reports whether a strategic merge takes the list under a key item by item.
func MergesItems(t reflect.Type, key string) bool { return memberNamed(t, []byte(key)).merges }

func memberOf(t reflect.Type, key value) member { return memberNamed(t, key.text()) }

func memberNamed(t reflect.Type, key []byte) member {
	if t = indirect(t); t == nil || t.Kind() != reflect.Struct {
		return member{goType: itemType(t)}
	}
	return membersOf(t)[string(key)]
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
				members[name] = member{
					goType:   f.Type,
					required: !slices.Contains(tag[1:], "omitempty") && !slices.Contains(tag[1:], "omitzero"),
					merges:   strings.HasPrefix(f.Tag.Get("patchStrategy"), "merge"),
				}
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

func kindOf(t reflect.Type) reflect.Kind {
	if t == nil {
		return reflect.Invalid
	}
	return indirect(t).Kind()
}
