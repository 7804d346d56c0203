//go:build vane_safe

// Package block keeps a pointer and some bytes. This is block_unsafe.go for a build without unsafe.
package block

import "bytes"

// Block is immutable.
type Block[T any] struct {
	Head *T
	data []byte
}

// New returns a block with a copy of the parts, one after the other.
func New[T any](head *T, parts ...[]byte) *Block[T] { return &Block[T]{head, bytes.Join(parts, nil)} }

// Bytes must not be changed.
func (b *Block[T]) Bytes() []byte { return b.data }
