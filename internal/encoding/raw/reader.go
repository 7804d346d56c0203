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

// busyBuffers have that size at least.
var busyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// reader buffers a response one object at a time. What it returns is valid until
// its next call. After a failure it returns nothing more, so that a caller need only
// check err before it trusts a result.
type reader struct {
	err   error // the first failure; io.EOF only if nothing was unread
	src   io.Reader
	buf   []byte // buf[pos:] is unread
	pos   int
	read  uint64  // bytes consumed since the start
	busy  *[]byte // buf, if that is borrowed
	quiet [quietBuffer]byte
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// fill reads at least one more byte, with room for so many unread ones.
func (r *reader) fill(room int) {
	unread := r.buf[r.pos:]
	switch {
	case len(unread) >= maxObject:
		r.fail(fmt.Errorf("an object is larger than %d MB", maxObject>>20))
		return
	case len(unread) == 0:
		r.release()
	case r.busy == nil:
		r.busy = busyBuffers.Get().(*[]byte)
		fallthrough
	default:
		if room = max(room, busyBuffer); cap(*r.busy) < room {
			*r.busy = make([]byte, max(room, 2*cap(*r.busy)))
		} else if r.pos == 0 && cap(r.buf) == cap(*r.busy) {
			break // they are in place
		}
		r.buf, r.pos = append((*r.busy)[:0], unread...), 0
	}

	n, err := io.ReadAtLeast(r.src, r.buf[len(r.buf):cap(r.buf)], 1)
	r.buf = r.buf[:len(r.buf)+n]
	if len(unread) > 0 {
		err = cutShort(err)
	}
	r.fail(err)
}

// release drops what is unread, and goes on in the small buffer.
func (r *reader) release() {
	if r.busy != nil {
		busyBuffers.Put(r.busy)
	}
	r.buf, r.pos, r.busy = r.quiet[:0], 0, nil
}

// cutShort turns the end of the stream into an error, for use inside a frame.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (r *reader) peek(n int) []byte {
	for ; r.err == nil; r.fill(n) {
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
		if c := r.peekByte(); r.err != nil || startsToken(c) {
			return c
		}
	}
}

func startsToken(c byte) bool { return c > ' ' && c != ',' && c != ':' }

// jsonMark consumes mark if it comes next.
func (r *reader) jsonMark(mark byte) bool {
	return r.jsonPeek() == mark && r.take(1) != nil
}

func (r *reader) jsonValue() []byte {
	r.jsonPeek()
	return r.take(uint64(r.jsonEnd(0)))
}

// jsonEnd returns where the value ends that starts so far into the unread bytes. It consumes nothing.
func (r *reader) jsonEnd(start int) int {
	for extent := (jsonscan.Extent{}); r.err == nil; r.fill(len(r.buf) - r.pos + 1) {
		if n, ok := extent.Scan(r.buf[r.pos+start:]); ok {
			if n == 0 {
				r.fail(ErrMalformed)
			}
			return start + n
		}
	}
	return 0
}

// jsonStart returns the first place among the unread bytes, from the given one on, where a token starts.
func (r *reader) jsonStart(from int) int {
	for r.peek(from+1) != nil && !startsToken(r.buf[r.pos+from]) {
		from++
	}
	return from
}
