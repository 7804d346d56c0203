package decode

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// CopiesWell reports whether DeepCopyObject gives an object equal to obj, through which obj can't be
// changed. A method that was written by hand, or generated before a field was added, may not.
func CopiesWell(obj runtime.Object) (ok bool) {
	defer func() { ok = recover() == nil && ok }()
	copied := obj.DeepCopyObject()
	return reflect.DeepEqual(obj, copied) && !overlap(reflect.ValueOf(obj), reflect.ValueOf(copied), 0)
}

// overlap reports whether two equal values may share memory that can change.
func overlap(a, b reflect.Value, depth int) bool {
	if depth++; depth > 200 {
		return true // such as a cycle
	}
	switch a.Kind() {
	case reflect.Pointer:
		if a.IsNil() || a.Type() == reflect.TypeFor[*time.Location]() || a.Type().Elem().Size() == 0 {
			return false
		}
		return a.Pointer() == b.Pointer() || overlap(a.Elem(), b.Elem(), depth)
	case reflect.Interface:
		return overlap(a.Elem(), b.Elem(), depth)
	case reflect.Struct:
		for i := range a.NumField() {
			if overlap(a.Field(i), b.Field(i), depth) {
				return true
			}
		}
	case reflect.Slice, reflect.Array:
		if a.Kind() == reflect.Slice && a.Cap() > 0 && a.Pointer() == b.Pointer() {
			return true
		}
		for i := 0; i < a.Len() && a.Type().Elem().Kind() != reflect.Uint8; i++ {
			if overlap(a.Index(i), b.Index(i), depth) {
				return true
			}
		}
	case reflect.Map:
		if !a.IsNil() && a.Pointer() == b.Pointer() {
			return true
		}
		for key, value := range a.Seq2() {
			if overlap(value, b.MapIndex(key), depth) {
				return true
			}
		}
	}
	return false
}
