package raw

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

const (
	// maxObject bounds the buffer. etcd stores objects of 1.5 MB by default.
	maxObject = 128 << 20
	// The buffer of a quiet stream is small. It grows while reads fill it.
	quietBuffer, busyBuffer = 1 << 10, 32 << 10
)

// reader buffers a response one object at a time. What it returns is valid until
// its next call.
type reader struct {
	src  io.Reader
	buf  []byte // buf[pos:] is unread
	pos  int
	read int64 // bytes consumed since the start
	busy bool  // the last read filled the buffer
}

// fill reads at least one more byte. It returns io.EOF only if nothing is unread.
func (r *reader) fill() error {
	unread := r.buf[r.pos:]
	size := cap(r.buf)
	switch {
	case len(unread) >= maxObject:
		return fmt.Errorf("an object is larger than %d MB", maxObject>>20)
	case len(unread) == size, r.busy && size < busyBuffer:
		size = max(2*size, quietBuffer)
	case len(unread) == 0 && !r.busy && size > busyBuffer:
		size = busyBuffer
	}
	if size != cap(r.buf) {
		r.buf = append(make([]byte, 0, size), unread...)
	} else if r.pos > 0 {
		r.buf = append(r.buf[:0], unread...)
	}
	r.pos = 0

	n, err := io.ReadAtLeast(r.src, r.buf[len(r.buf):size], 1)
	r.buf = r.buf[:len(r.buf)+n]
	r.busy = len(r.buf) == size
	if len(unread) > 0 {
		return cutShort(err)
	}
	return err
}

// cutShort turns the end of the stream into an error, for use inside a frame.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (r *reader) peek(n int) ([]byte, error) {
	for len(r.buf)-r.pos < n {
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
	return r.buf[r.pos : r.pos+n], nil
}

func (r *reader) skip(n int) {
	r.pos += n
	r.read += int64(n)
}

func (r *reader) take(n uint64) ([]byte, error) {
	if n > maxObject {
		return nil, fmt.Errorf("a frame of %d bytes: %w", n, ErrMalformed)
	}
	data, err := r.peek(int(n))
	r.skip(len(data))
	return data, cutShort(err)
}

// ReadByte lets encoding/binary read varints.
func (r *reader) ReadByte() (byte, error) {
	data, err := r.take(1)
	if err != nil {
		return 0, err
	}
	return data[0], nil
}

// protoHeader reads the tag and length of a length-delimited field, which is the
// only type that envelopes and lists have.
func (r *reader) protoHeader() (number, length uint64, err error) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, err
	}
	if tag&7 != 2 {
		return 0, 0, ErrMalformed
	}
	length, err = binary.ReadUvarint(r)
	return tag >> 3, length, err
}

// jsonPeek skips white space and separators, and returns the next byte unconsumed.
func (r *reader) jsonPeek() (byte, error) {
	for {
		data, err := r.peek(1)
		if err != nil {
			return 0, err
		}
		if c := data[0]; c > ' ' && c != ',' && c != ':' {
			return c, nil
		}
		r.skip(1)
	}
}

// jsonMark consumes mark if it comes next.
func (r *reader) jsonMark(mark byte) (bool, error) {
	c, err := r.jsonPeek()
	if err == nil && c == mark {
		r.skip(1)
	}
	return c == mark, cutShort(err)
}

func (r *reader) jsonValue() ([]byte, error) {
	if _, err := r.jsonPeek(); err != nil {
		return nil, err
	}
	for extent := (jsonscan.Extent{}); ; {
		if n, ok := extent.Scan(r.buf[r.pos:]); ok {
			if n == 0 {
				return nil, ErrMalformed
			}
			return r.take(uint64(n))
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}
