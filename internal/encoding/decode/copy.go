package decode

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// Copier returns a function that replaces an object of obj's type with a copy of obj, by its method
// DeepCopyInto. It returns nil if there is none, or if a copy differs from obj or can change it, as
// happens with a method that was written by hand, or generated before a field was added.
func Copier(obj runtime.Object) (copyInto func(runtime.Object)) {
	defer func() {
		if recover() != nil {
			copyInto = nil
		}
	}()
	// This saves the allocation of DeepCopyObject. The name must stay a constant, or the linker keeps every method.
	source := reflect.ValueOf(obj)
	method, ok := source.Type().MethodByName("DeepCopyInto")
	if !ok {
		return nil
	}
	copyInto = func(target runtime.Object) {
		to := reflect.ValueOf(target)
		to.Elem().SetZero()
		method.Func.Call([]reflect.Value{source, to})
	}
	trial := reflect.New(source.Type().Elem())
	if copyInto(trial.Interface().(runtime.Object)); !reflect.DeepEqual(obj, trial.Interface()) || overlap(source, trial, 0) {
		return nil
	}
	return copyInto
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
