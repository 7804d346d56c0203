//go:build vane_safe

// Package parcel keeps a pointer and some bytes. This is parcel_unsafe.go for a build without unsafe.
// It takes two allocations instead of one, and so about 30 bytes more for each cached object.
package parcel

import "bytes"

// Parcel is immutable.
type Parcel[T any] struct {
	Head *T
	data []byte
}

// New returns a parcel with a copy of the parts, one after the other.
func New[T any](head *T, parts ...[]byte) *Parcel[T] { return &Parcel[T]{head, bytes.Join(parts, nil)} }

// Bytes must not be changed.
func (b *Parcel[T]) Bytes() []byte { return b.data }
