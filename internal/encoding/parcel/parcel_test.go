package parcel

import (
	"bytes"
	"runtime"
	"testing"
	"weak"
)

// A parcel is all that keeps its head, whatever its size.
func TestParcelsKeepTheirHeadsAndBytes(t *testing.T) {
	const sizes = 1200
	var parcels []*Parcel[[4]int]
	var heads []weak.Pointer[[4]int]
	content := func(size int) []byte { return bytes.Repeat([]byte{byte(size) | 0xc0}, size) }
	for size := range sizes {
		head, data := &[4]int{size}, content(size)
		parcels, heads = append(parcels, New(head, data[:size/3], nil, data[size/3:])), append(heads, weak.Make(head))
		clear(data)
	}
	runtime.GC()
	for size, b := range parcels {
		if heads[size].Value() != b.Head || b.Head[0] != size || !bytes.Equal(b.Bytes(), content(size)) {
			t.Fatalf("the parcel of %d bytes has the head %v, and the bytes %x", size, b.Head, b.Bytes())
		}
	}
}
