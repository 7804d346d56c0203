// Package tag attaches a value to one string: to its memory, and not to its text.
//
// A Go object has no room for a note on where it was read, and no identity that outlives a
// DeepCopy. But all its copies share the memory of its strings. So a value that is attached
// to the string in its UID field is found from each copy, and from no other read of that object.
// It is freed with the last of them.
package tag

import (
	"reflect"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/vane/vane/internal/shrink"
)

// ownAllocation is the size from which Go gives bytes an allocation, and so a lifetime, of their own.
const ownAllocation = 16

// Table holds the values of tagged strings. Its zero value is ready, and it is safe for concurrent use.
type Table[V any] struct {
	mu      sync.Mutex
	entries shrink.Map[uintptr, *entry[V]] // by the address of the string's bytes
}

type entry[V any] struct {
	address uintptr
	// bytes tells the string from a later one at its address, until the entry is dropped.
	bytes weak.Pointer[byte]
	value V
}

// Attach returns a copy of s that has the value, which must not refer to that copy. An empty
// string has no memory, and gets none.
func (t *Table[V]) Attach(s string, value V) string {
	if s == "" {
		return s
	}
	var tagged strings.Builder
	tagged.Grow(max(len(s), ownAllocation))
	tagged.WriteString(s)
	bytes, address := memoryOf(tagged.String())
	e := &entry[V]{address, weak.Make(bytes), value}
	runtime.AddCleanup(bytes, t.drop, e)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries.Set(address, e)
	return tagged.String()
}

func (t *Table[V]) drop(e *entry[V]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries.Get(e.address) == e {
		t.entries.Delete(e.address)
	}
}

// Lookup returns the value of a string that Attach has returned, and the zero value for any other.
func (t *Table[V]) Lookup(s string) (value V) {
	bytes, address := memoryOf(s)
	t.mu.Lock()
	e := t.entries.Get(address)
	t.mu.Unlock()
	if e != nil && s != "" && e.bytes.Value() == bytes {
		return e.value
	}
	return value
}

func memoryOf(s string) (first *byte, address uintptr) {
	v := reflect.ValueOf(s)
	return (*byte)(v.UnsafePointer()), v.Pointer()
}
