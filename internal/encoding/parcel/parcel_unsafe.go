//go:build !vane_safe

// Package parcel keeps a pointer and some bytes in one allocation.
//
// A struct with a slice takes two, and 24 bytes to link them. For a cached object of a
// hundred bytes that is a quarter more memory, twice the work for the garbage collector, and
// one more wait for memory in each read. The build tag vane_safe accepts those costs.
package parcel

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"unsafe"
)

// Parcel is immutable, and only a pointer that New has returned is valid.
type Parcel[T any] struct {
	_    [0]sync.Mutex // makes go vet refuse a copy, which would leave the bytes behind
	Head *T
	size uint16 // of the bytes that follow, or apart
}

// apart is the size of a parcel that starts a large.
const apart = math.MaxUint16

type large[T any] struct {
	Parcel[T]
	data []byte
}

// small is allocated for a parcel with room for its bytes, so that the garbage collector knows its true layout.
type small[Room any] struct {
	head unsafe.Pointer
	size uint16
	room Room
}

const start = unsafe.Offsetof(small[byte]{}.room)

type class struct {
	room     int
	allocate func() unsafe.Pointer
}

func classOf[Room any]() class {
	return class{int(unsafe.Sizeof(*new(Room))), func() unsafe.Pointer { return unsafe.Pointer(new(small[Room])) }}
}

// classes fill those of Go's allocator. Any others would work too.
var classes = []class{
	classOf[[14]byte](), classOf[[22]byte](), classOf[[38]byte](), classOf[[54]byte](), classOf[[70]byte](), classOf[[86]byte](),
	classOf[[102]byte](), classOf[[118]byte](), classOf[[134]byte](), classOf[[150]byte](), classOf[[166]byte](), classOf[[182]byte](),
	classOf[[198]byte](), classOf[[214]byte](), classOf[[230]byte](), classOf[[246]byte](), classOf[[278]byte](), classOf[[310]byte](),
	classOf[[342]byte](), classOf[[374]byte](), classOf[[406]byte](), classOf[[438]byte](), classOf[[470]byte](), classOf[[502]byte](),
	classOf[[558]byte](), classOf[[622]byte](), classOf[[686]byte](), classOf[[750]byte](), classOf[[878]byte](), classOf[[1006]byte](),
}

// New returns a parcel with a copy of the parts, one after the other.
func New[T any](head *T, parts ...[]byte) *Parcel[T] {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	i := slices.IndexFunc(classes, func(c class) bool { return c.room >= size })
	if i < 0 {
		return &(&large[T]{Parcel[T]{Head: head, size: apart}, bytes.Join(parts, nil)}).Parcel
	}
	b := (*Parcel[T])(classes[i].allocate())
	b.Head, b.size = head, uint16(size)
	room := b.Bytes()
	for _, part := range parts {
		room = room[copy(room, part):]
	}
	return b
}

// Bytes must not be changed. Keeping a part of them may keep the parcel and its head.
func (b *Parcel[T]) Bytes() []byte {
	if b.size == apart {
		return (*large[T])(unsafe.Pointer(b)).data
	}
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(b), start)), b.size)
}
