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
	goType reflect.Type

	// optionalStruct marks a struct that is tagged omitempty. A schema doesn't require
	// it, but Go writes it all the same.
	optionalStruct bool
}

// structs maps a reflect.Type to its map[string]member.
var structs sync.Map

func memberOf(t reflect.Type, key value) member {
	if t = indirect(t); t == nil || t.Kind() != reflect.Struct {
		return member{goType: itemType(t)}
	}
	members, known := structs.Load(t)
	if !known {
		members, _ = structs.LoadOrStore(t, membersOf(t))
	}
	return members.(map[string]member)[string(key.text())]
}

// membersOf includes those of inlined structs. Of two with one name, the shallower counts.
func membersOf(t reflect.Type) map[string]member {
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
			} else if _, taken := members[name]; !taken {
				members[name] = member{f.Type, f.Type.Kind() == reflect.Struct && slices.Contains(tag[1:], "omitempty")}
			}
		}
	}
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
