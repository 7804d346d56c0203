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

	"github.com/vane/vane/internal/shrink"
)

// ownAllocation is the size from which Go gives bytes an allocation, and so a lifetime, of their own.
const ownAllocation = 16

// Table holds the values of tagged strings. Its zero value is ready, and it is safe for concurrent use.
type Table[V any] struct {
	mu      sync.Mutex
	entries shrink.Map[uintptr, V] // by the address of the string's bytes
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
	bytes := reflect.ValueOf(tagged.String())
	// Unlike a cleanup, a finalizer runs before the address can be used again.
	runtime.SetFinalizer((*byte)(bytes.UnsafePointer()), t.drop)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries.Set(bytes.Pointer(), value)
	return tagged.String()
}

func (t *Table[V]) drop(bytes *byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries.Delete(reflect.ValueOf(bytes).Pointer())
}

// Lookup returns the value of a string that Attach has returned, and the zero value for any other.
func (t *Table[V]) Lookup(s string) V {
	defer runtime.KeepAlive(s)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries.Get(reflect.ValueOf(s).Pointer())
}
