package jsontree

import (
	"errors"
	"slices"
	"strings"
	"sync"
)

const (
	// maxDepth is that of encoding/json's decoder.
	maxDepth = 10_000
	// A builder that has grown past these is not used again.
	maxKeptValues, maxKeptText = 1 << 14, 1 << 20
)

var errTooDeep = errors.New("it is nested too deeply, or contains itself")

// Builder makes trees, which last until its Release. It is not safe for concurrent use.
type Builder struct {
	open   []Value // the parts so far of the objects and lists that are being made, innermost last
	closed []Value // the parts of all others
	text   []byte
	depth  int
	err    error
}

var builders = sync.Pool{New: func() any { return new(Builder) }}

// NewBuilder returns a builder, which the caller releases.
func NewBuilder() *Builder { return builders.Get().(*Builder) }

// Release ends b and its trees. Their strings stay valid.
func (b *Builder) Release() {
	if cap(b.closed) <= maxKeptValues && cap(b.text) <= maxKeptText {
		clear(b.open[:cap(b.open)])
		clear(b.closed)
		*b = Builder{open: b.open[:0], closed: b.closed[:0], text: b.text}
		builders.Put(b)
	}
}

// JSON returns the text of v, which lasts until the next call.
func (b *Builder) JSON(v Value) []byte {
	b.text = v.AppendJSON(b.text[:0])
	return b.text
}

// With returns a copy of an object that has the given fields in place of its own. A null one is removed.
func (b *Builder) With(object Value, fields ...Value) Value {
	from := len(b.open)
	b.open = append(b.open, object.Fields()...)
	for _, field := range fields {
		i, found := slices.BinarySearchFunc(b.open[from:], field, byName)
		if i += from; found {
			b.open = slices.Delete(b.open, i, i+1)
		}
		if field.Kind != Null {
			b.open = slices.Insert(b.open, i, field)
		}
	}
	return b.close(Object, from).Named(object.Name)
}

// Object returns an object with those fields. Of two with one name, the later counts.
func (b *Builder) Object(fields ...Value) Value {
	from := len(b.open)
	b.open = append(b.open, fields...)
	return b.closeUnsorted(from)
}

func byName(a, b Value) int { return strings.Compare(a.Name, b.Name) }

// close makes a value of the open parts from that index on.
func (b *Builder) close(kind Kind, from int) Value {
	start := len(b.closed)
	b.closed = append(b.closed, b.open[from:]...)
	b.open = b.open[:from]
	return Value{Kind: kind, Parts: slices.Clip(b.closed[start:])}
}

func (b *Builder) closeUnsorted(from int) Value {
	fields := b.open[from:]
	for i := 1; i < len(fields); i++ {
		if fields[i-1].Name >= fields[i].Name {
			slices.Reverse(fields)
			slices.SortStableFunc(fields, byName)
			b.open = b.open[:from+len(slices.CompactFunc(fields, func(a, b Value) bool { return a.Name == b.Name }))]
			break
		}
	}
	return b.close(Object, from)
}

// descend reports whether b may go into another value. The caller then takes 1 from depth.
func (b *Builder) descend() bool {
	if b.depth == maxDepth {
		b.fail(errTooDeep)
	}
	if b.err != nil {
		return false
	}
	b.depth++
	return true
}

func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// result ends a call that may have failed.
func (b *Builder) result(v Value) (Value, error) {
	err := b.err
	b.err = nil
	return v, err
}
