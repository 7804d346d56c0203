package decode

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// Copier returns a function that replaces an object of obj's type with a copy of obj, by its method
// DeepCopyInto. It returns nil if there is none, or if a copy differs from obj or can change it, as
// happens with a method that was written by hand, or generated before a field was added.
//
// size is about the memory of obj, which the function keeps.
func Copier(obj runtime.Object) (copyInto func(runtime.Object), size int64) {
	defer func() {
		if recover() != nil {
			copyInto = nil
		}
	}()
	// This saves the allocation of DeepCopyObject. The name must stay a constant, or the linker keeps every method.
	source := reflect.ValueOf(obj)
	method, ok := source.Type().MethodByName("DeepCopyInto")
	if t := method.Type; !ok || t.NumIn() != 2 || t.In(1) != source.Type() || t.NumOut() != 0 {
		return nil, 0 // It may be that of an embedded type.
	}
	deepCopyInto, zero := funcOfRefs(method.Func), reflect.Zero(source.Type().Elem())
	copyInto = func(target runtime.Object) {
		to := reflect.ValueOf(target)
		to.Elem().Set(zero) // also checks the type, which the call doesn't
		deepCopyInto(refTo(source), refTo(to))
	}
	trial := reflect.New(source.Type().Elem())
	if copyInto(trial.Interface().(runtime.Object)); !reflect.DeepEqual(obj, trial.Interface()) || overlap(source, trial, 0) {
		return nil, 0
	}
	return copyInto, int64(behind(source))
}

// behind returns about the number of bytes that a value refers to. It must have no cycle.
func behind(v reflect.Value) (size int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() && v.Type() != reflect.TypeFor[*time.Location]() {
			return int(v.Elem().Type().Size()) + behind(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			size += behind(v.Field(i))
		}
	case reflect.Slice:
		size = v.Cap() * int(v.Type().Elem().Size())
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			size += behind(v.Index(i))
		}
	case reflect.Map:
		if v.Len() > 0 {
			// A map has a header, and room for eight entries or for about half as many again as it has.
			size = 48 + max(8, v.Len()*3/2)*int(v.Type().Key().Size()+v.Type().Elem().Size()+1)
		}
		for key, value := range v.Seq2() {
			size += behind(key) + behind(value)
		}
	}
	return size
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
