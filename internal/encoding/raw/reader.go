package raw

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

const (
	// maxObject bounds the buffer. etcd stores objects of 1.5 MB by default.
	maxObject = 128 << 20
	// A stream waits for its next object with a small buffer, and borrows a larger one for the rest of it.
	quietBuffer, busyBuffer = 512, 32 << 10
)

var busyBuffers = sync.Pool{New: func() any { return new([busyBuffer]byte) }}

// reader buffers a response one object at a time. What it returns is valid until
// its next call. After a failure it returns nothing more, so that a caller need only
// check err before it trusts a result.
type reader struct {
	err   error // the first failure; io.EOF only if nothing was unread
	src   io.Reader
	buf   []byte // buf[pos:] is unread
	pos   int
	read  uint64 // bytes consumed since the start
	quiet [quietBuffer]byte
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// fill reads at least one more byte.
func (r *reader) fill() {
	unread := r.buf[r.pos:]
	switch {
	case len(unread) >= maxObject:
		r.fail(fmt.Errorf("an object is larger than %d MB", maxObject>>20))
		return
	case len(unread) == 0:
		r.moveTo(r.quiet[:])
	case cap(r.buf) == quietBuffer:
		r.moveTo(busyBuffers.Get().(*[busyBuffer]byte)[:])
	case len(unread) == cap(r.buf):
		r.moveTo(make([]byte, 2*len(unread)))
	case r.pos > 0:
		r.buf, r.pos = append(r.buf[:0], unread...), 0
	}

	n, err := io.ReadAtLeast(r.src, r.buf[len(r.buf):cap(r.buf)], 1)
	r.buf = r.buf[:len(r.buf)+n]
	if len(unread) > 0 {
		err = cutShort(err)
	}
	r.fail(err)
}

// moveTo goes on in another buffer, with what is unread.
func (r *reader) moveTo(next []byte) {
	last := r.buf
	r.buf, r.pos = append(next[:0], last[r.pos:]...), 0
	if cap(last) == busyBuffer {
		busyBuffers.Put((*[busyBuffer]byte)(last[:busyBuffer]))
	}
}

// cutShort turns the end of the stream into an error, for use inside a frame.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (r *reader) peek(n int) []byte {
	for ; r.err == nil; r.fill() {
		if len(r.buf)-r.pos >= n {
			return r.buf[r.pos : r.pos+n]
		}
	}
	return nil
}

// peekByte returns the next byte unconsumed, or zero.
func (r *reader) peekByte() byte {
	if data := r.peek(1); data != nil {
		return data[0]
	}
	return 0
}

func (r *reader) take(n uint64) []byte {
	if n > maxObject {
		r.fail(fmt.Errorf("a frame of %d bytes: %w", n, ErrMalformed))
	}
	data := r.peek(int(n))
	r.pos += len(data)
	r.read += uint64(len(data))
	return data
}

// ReadByte lets encoding/binary read varints.
func (r *reader) ReadByte() (byte, error) {
	if data := r.take(1); data != nil {
		return data[0], nil
	}
	return 0, r.err
}

// protoHeader reads the tag and length of a length-delimited field, which is the
// only type that envelopes and lists have.
func (r *reader) protoHeader() (number, length uint64) {
	tag, err := binary.ReadUvarint(r)
	r.fail(err)
	if tag&7 != 2 {
		r.fail(ErrMalformed)
	}
	length, err = binary.ReadUvarint(r)
	r.fail(err)
	return tag >> 3, length
}

// jsonPeek skips white space and separators, and returns the next byte unconsumed.
func (r *reader) jsonPeek() byte {
	for ; ; r.take(1) {
		if c := r.peekByte(); r.err != nil || c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

// jsonMark consumes mark if it comes next.
func (r *reader) jsonMark(mark byte) bool {
	return r.jsonPeek() == mark && r.take(1) != nil
}

func (r *reader) jsonValue() []byte {
	r.jsonPeek()
	for extent := (jsonscan.Extent{}); r.err == nil; r.fill() {
		if n, ok := extent.Scan(r.buf[r.pos:]); ok {
			if n == 0 {
				r.fail(ErrMalformed)
			}
			return r.take(uint64(n))
		}
	}
	return nil
}
