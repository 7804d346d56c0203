//go:build !vane_safe

package decode

import (
	"reflect"
	"unsafe"

	"github.com/vane/vane/internal/encoding/compress"
)

// A cached read has to compete with generated deep copies, and going through reflect.Value for
// each field costs a fifth of its time. Plans take every offset and type from reflect, and all memory
// that holds pointers is allocated with its true type, so the garbage collector sees nothing unusual.
//
// The build tag vane_safe replaces this file with ref_safe.go.

// sharesStrings says that decoded strings may point into the base of their object.
const sharesStrings = true

// ref is the address of a value whose type the plan knows.
type ref struct{ p unsafe.Pointer }

// refTo returns what a pointer points to.
func refTo(pointer reflect.Value) ref { return ref{pointer.UnsafePointer()} }

func refOf[T any](value *T) ref { return ref{unsafe.Pointer(value)} }

// place is where a field lies in its struct.
type place uint32

// placeOf takes a field whose Offset and Index count from the outermost struct.
func placeOf(f reflect.StructField) place { return place(f.Offset) }

// field returns a field of r, a struct.
func (r ref) field(p place) ref { return ref{unsafe.Add(r.p, p)} }

// as returns the value as a T, which must be its type or have the same underlying one.
func as[T any](r ref) *T { return (*T)(r.p) }

// pointer returns a *t to the value.
func (r ref) pointer(t reflect.Type) reflect.Value { return reflect.NewAt(t, r.p) }

// funcOfRefs takes a function of two pointers that has no result. reflect's Call would add
// a fifth to the copy of a small object.
func funcOfRefs(f reflect.Value) func(a, b ref) {
	variable := reflect.New(f.Type())
	variable.Elem().Set(f)
	call := *as[func(a, b unsafe.Pointer)](refTo(variable))
	return func(a, b ref) { call(a.p, b.p) }
}

// layout is what it takes to allocate values of a type, and to step through them.
type layout struct {
	p    unsafe.Pointer // the runtime's description of the type
	size uintptr
}

func layoutOf(t reflect.Type) layout { return layout{reflect.ValueOf(t).UnsafePointer(), t.Size()} }

// newArray is what reflect.New and reflect.MakeSlice call, after checks and lookups that
// take as long again. Go keeps this name working because json-iterator, which apimachinery
// imports, links to it too.
//
//go:linkname newArray reflect.unsafe_NewArray
func newArray(elem unsafe.Pointer, n int) unsafe.Pointer

// allocate points r, a pointer, to a new elem, and returns that.
func (r ref) allocate(elem layout) ref {
	p := newArray(elem.p, 1)
	*as[unsafe.Pointer](r) = p
	return ref{p}
}

// makeSlice sets r, a slice, to n zero elements, and returns them for index.
func (r ref) makeSlice(elem layout, n int) ref {
	first := newArray(elem.p, n)
	type header struct {
		first    unsafe.Pointer
		len, cap int
	}
	*as[header](r) = header{first, n, n}
	return ref{first}
}

// index returns one of the elements that makeSlice has returned.
func (r ref) index(elem layout, i int) ref { return ref{unsafe.Add(r.p, uintptr(i)*elem.size)} }

// textChunk is the size of the allocations that short strings share. A caller who
// keeps one string keeps at most this much of others.
const textChunk = 512

// arena makes strings, numbers and booleans with few allocations.
type arena struct {
	origin compress.Origin
	run    int // no string that is yet to come lies in an earlier one of origin

	words []uint64 // not yet handed out

	chunk *[textChunk]byte // bytes before used belong to strings, and never change
	used  int
}

// shareWith lets the strings of the next object point into its origin.
func (a *arena) shareWith(origin compress.Origin) { a.origin, a.run = origin, 0 }

// share returns text as a part of the origin's base, if it was copied from there.
func (a *arena) share(text []byte) (string, bool) {
	object, runs := a.origin.Object, a.origin.Runs
	at := uintptr(unsafe.Pointer(&text[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(object)))
	if at >= uintptr(len(object)) {
		return "", false
	}
	for start := int32(at); a.run < len(runs) && runs[a.run].Start <= start; a.run++ {
		if r := runs[a.run]; start+int32(len(text)) <= r.End {
			return unsafe.String(&a.origin.Base[r.From+start-r.Start], len(text)), true
		}
	}
	return "", false
}

// keep returns text as a string.
func (a *arena) keep(text []byte) string {
	if len(text) == 0 {
		return ""
	}
	if shared, ok := a.share(text); ok {
		return shared
	}
	if len(text) > textChunk/4 {
		return string(text)
	}
	if a.chunk == nil || textChunk-a.used < len(text) {
		a.chunk, a.used = new([textChunk]byte), 0
	}
	start := &a.chunk[a.used]
	a.used += copy(a.chunk[a.used:], text)
	return unsafe.String(start, len(text))
}

// scalar points r, a pointer to a number or boolean, to a new zero, and returns that.
func (a *arena) scalar(r ref) ref {
	if len(a.words) == 0 {
		a.words = make([]uint64, 32)
	}
	p := unsafe.Pointer(&a.words[0])
	a.words = a.words[1:]
	*as[unsafe.Pointer](r) = p
	return ref{p}
}
