//go:build vane_safe

package decode

import (
	"reflect"

	"github.com/vane/vane/internal/encoding/compress"
)

// This is ref_unsafe.go for a build without unsafe, and that file describes each function.
// The plans are the same, but reflect checks every access, and each string is a copy.

const sharesStrings = false

type ref struct{ v reflect.Value } // addressable

func refTo(pointer reflect.Value) ref { return ref{pointer.Elem()} }

func refOf[T any](value *T) ref { return refTo(reflect.ValueOf(value)) }

type place []int

func placeOf(f reflect.StructField) place { return f.Index }

func (r ref) field(p place) ref { return ref{r.v.FieldByIndex(p)} }

func as[T any](r ref) *T {
	pointer := r.v.Addr()
	if p, ok := reflect.TypeAssert[*T](pointer); ok {
		return p
	}
	return pointer.Convert(reflect.TypeFor[*T]()).Interface().(*T)
}

func (r ref) pointer(reflect.Type) reflect.Value { return r.v.Addr() }

func funcOfRefs(f reflect.Value) func(a, b ref) {
	return func(a, b ref) { f.Call([]reflect.Value{a.v.Addr(), b.v.Addr()}) }
}

// A reflect.Value knows its own layout.
type layout struct{}

func layoutOf(reflect.Type) layout { return layout{} }

func (r ref) allocate(layout) ref {
	r.v.Set(reflect.New(r.v.Type().Elem()))
	return refTo(r.v)
}

func (r ref) makeSlice(_ layout, n int) ref {
	r.v.Set(reflect.MakeSlice(r.v.Type(), n, n))
	return r
}

func (r ref) index(_ layout, i int) ref { return ref{r.v.Index(i)} }

type arena struct{}

func (*arena) shareWith(compress.Origin) {}

func (*arena) keep(text []byte) string { return string(text) }

func (*arena) scalar(r ref) ref { return r.allocate(layout{}) }
