// Package compare finds the parts of a Go value that an edit has left alone, so that a write can pass them over.
package compare

import (
	"bytes"
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
)

// maxDepth ends the comparison of values that contain themselves.
const maxDepth = 200

// Identical reports whether a and b have the same type and content, so that every other comparison and
// every encoder takes them for the same. False proves nothing: they may be two spellings of one value.
//
// It is reflect.DeepEqual without the table of visited pointers, which takes most of that one's time.
func Identical(a, b any) bool { return new(comparison).same(reflect.ValueOf(a), reflect.ValueOf(b), 0) }

// Semantically is equality.Semantic.DeepEqual, which it calls only if the first difference might not count.
func Semantically(a, b any) bool {
	var c comparison
	return c.same(reflect.ValueOf(a), reflect.ValueOf(b), 0) || c.unsure && equality.Semantic.DeepEqual(a, b)
}

// A comparison ends at the first difference.
type comparison struct {
	unsure bool // whether the meaning differs too
}

func (c *comparison) same(a, b reflect.Value, depth int) bool {
	if !a.IsValid() || !b.IsValid() {
		return a.IsValid() == b.IsValid()
	}
	return a.Type() == b.Type() && c.sameContent(a, b, depth)
}

// sameContent takes two values of one type.
func (c *comparison) sameContent(a, b reflect.Value, depth int) bool {
	if depth < maxDepth && c.sameByKind(a, b, depth+1) {
		return true
	}
	_, ownRule := equality.Semantic.Equalities[a.Type()]
	bothEmpty := (a.Kind() == reflect.Slice || a.Kind() == reflect.Map) && a.Len()+b.Len() == 0
	c.unsure = c.unsure || ownRule || bothEmpty || depth >= maxDepth
	return false
}

func (c *comparison) sameByKind(a, b reflect.Value, depth int) bool {
	switch a.Kind() {
	case reflect.String:
		return a.String() == b.String()
	case reflect.Bool:
		return a.Bool() == b.Bool()
	case reflect.Int, reflect.Int32, reflect.Int64:
		return a.Int() == b.Int()
	case reflect.Struct:
		for i := range a.NumField() {
			if !c.sameContent(a.Field(i), b.Field(i), depth) {
				return false
			}
		}
		return true
	case reflect.Pointer:
		// The local time zone is filled in on first use, under a lock of its own.
		return a.Pointer() == b.Pointer() ||
			!a.IsNil() && !b.IsNil() && a.Type() != reflect.TypeFor[*time.Location]() && c.sameContent(a.Elem(), b.Elem(), depth)
	case reflect.Interface:
		return c.same(a.Elem(), b.Elem(), depth)
	case reflect.Slice:
		return a.IsNil() == b.IsNil() && a.Len() == b.Len() && (a.Len() == 0 || c.sameItems(a, b, depth))
	case reflect.Array:
		return c.sameItems(a, b, depth)
	case reflect.Map:
		return a.IsNil() == b.IsNil() && a.Len() == b.Len() && (a.Len() == 0 || c.sameEntries(a, b, depth))
	case reflect.Func:
		return a.IsNil() && b.IsNil()
	default:
		return a.Equal(b)
	}
}

func (c *comparison) sameItems(a, b reflect.Value, depth int) bool {
	if a.Kind() == reflect.Slice && a.Type().Elem().Kind() == reflect.Uint8 {
		return bytes.Equal(a.Bytes(), b.Bytes())
	}
	for i := range a.Len() {
		if !c.sameContent(a.Index(i), b.Index(i), depth) {
			return false
		}
	}
	return true
}

func (c *comparison) sameEntries(a, b reflect.Value, depth int) bool {
	// Reflection would allocate for each entry of these.
	if a.CanInterface() {
		switch entries := a.Interface().(type) {
		case map[string]string:
			return maps.Equal(entries, b.Interface().(map[string]string))
		case map[string]any:
			return maps.EqualFunc(entries, b.Interface().(map[string]any), func(x, y any) bool {
				return c.same(reflect.ValueOf(x), reflect.ValueOf(y), depth)
			})
		}
	}
	for entry := a.MapRange(); entry.Next(); {
		if !c.same(entry.Value(), b.MapIndex(entry.Key()), depth) {
			return false
		}
	}
	return true
}
