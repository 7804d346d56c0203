package compress

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/vane/vane/internal/encoding/parcel"
)

// Compressed is an object with its key and a header. It is immutable, and is never copied. Its bytes are
//
//	uvarint  how many bytes its key has in common with that of its base
//	sized    the rest of its key
//	sized    the header
//	bytes    a delta, unless the object is the base itself
//
// where sized is a uvarint and that many bytes.
type Compressed parcel.Parcel[base]

func newCompressed(b *base, o *Object, delta []byte) *Compressed {
	baseKey, _ := b.form.Load().split()
	common := commonPrefix(baseKey, o.Key)
	front := binary.AppendUvarint(make([]byte, 0, 128), uint64(common))
	return (*Compressed)(parcel.New(b, appendSized(appendSized(front, o.Key[common:]), o.Header), delta))
}

func (p *Compressed) bytes() []byte { return (*parcel.Parcel[base])(p).Bytes() }

// Key returns the object's key in two parts, which must not be changed.
func (p *Compressed) Key() (start, end []byte) {
	baseKey, _ := p.Head.form.Load().split()
	common, rest := cutUvarint(p.bytes())
	end, _ = cutSized(rest)
	return baseKey[:common], end
}

func (p *Compressed) split() (header, delta []byte) {
	_, rest := cutUvarint(p.bytes())
	_, rest = cutSized(rest)
	return cutSized(rest)
}

// Header returns the object's header, which must not be changed.
func (p *Compressed) Header() []byte {
	header, _ := p.split()
	return header
}

// Traits returns those of the object.
func (p *Compressed) Traits() Traits { return p.Head.traits.Value() }

// Decompress returns the object's bytes. They must not be changed, and are valid until
// buf is used again or released.
func (p *Compressed) Decompress(buf *Buffer) []byte {
	f := p.Head.form.Load()
	data := f.decompress(buf)
	_, delta := p.split()
	if buf.lasting = nil; len(delta) == 0 {
		return data
	}
	if f.Head == uncompressed && len(data) <= maxShared {
		buf.lasting = data
	}
	buf.object, buf.runs = applyDelta(buf.object[:0], buf.runs[:0], data, delta)
	return buf.object
}

// form is how a base is stored: its key, sized, and its bytes. The head is their dictionary,
// which is nil for s2 without one.
type form parcel.Parcel[dictionary]

// uncompressed stands for no compression at all.
var uncompressed = new(dictionary)

func newForm(dict *dictionary, key, data []byte) *form {
	return (*form)(parcel.New(dict, appendSized(make([]byte, 0, 128), key), data))
}

func (f *form) split() (key, data []byte) { return cutSized((*parcel.Parcel[dictionary])(f).Bytes()) }

func (f *form) size() int {
	_, data := f.split()
	return len(data)
}

func (f *form) decompress(buf *Buffer) []byte {
	_, data := f.split()
	if f.Head == uncompressed {
		return data
	}
	if buf.form == f {
		return buf.base // A list brings siblings one after the other.
	}
	var err error
	if buf.form = f; f.Head == nil {
		buf.base, err = s2.Decode(buf.base, data)
	} else {
		buf.base, err = f.Head.decoder.Decode(buf.base, data)
	}
	if err != nil {
		panic(fmt.Sprintf("the cache's memory is corrupt: %v", err))
	}
	return buf.base
}

func (f *form) hasKey(key []byte) bool {
	own, _ := f.split()
	return bytes.Equal(own, key)
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func cutSized(data []byte) (part, rest []byte) {
	size, rest := cutUvarint(data)
	return rest[:size], rest[size:]
}

func cutUvarint(data []byte) (n int, rest []byte) {
	for i := 0; ; i++ {
		if n |= int(data[i]&0x7f) << (7 * i); data[i] < 0x80 {
			return n, data[i+1:]
		}
	}
}

// Buffer holds decompressed bytes.
type Buffer struct {
	form         *form // of base
	base, object []byte
	runs         []Run
	lasting      []byte // the base of runs, if readers may share it
}

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a buffer, which the caller should release.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Origin describes what was last decompressed into the buffer, and is valid as long as that is.
func (b *Buffer) Origin() Origin {
	if b.lasting == nil {
		return Origin{}
	}
	return Origin{b.object, b.lasting, b.runs}
}

// Release ends the use of the buffer and of all that was decompressed into it.
func (b *Buffer) Release() {
	b.lasting = nil
	buffers.Put(b)
}

// maxShared is the size of the largest base that an Origin offers. A reader who keeps
// a part of a base keeps all of it.
const maxShared = 16 << 10

// Origin tells which parts of a decompressed object are copies of memory that never
// changes, so that a reader can share that in place of making a copy of its own.
type Origin struct {
	// Object is what was decompressed, and Base what its Runs were copied from.
	Object, Base []byte
	// Runs are in the order of the object.
	Runs []Run
}

// Run says that Object[Start:End] stands in Base at From.
type Run struct{ Start, End, From int32 }
