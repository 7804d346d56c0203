// Package compress compresses the objects of one kind against each other.
//
// An object is either a base, compressed with a dictionary of its kind, or a delta
// against the base of its family. A compressed object holds what it needs to be decompressed,
// so bases and dictionaries are freed with the last object that uses them.
package compress

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/klauspost/compress/s2"

	"github.com/vane/vane/internal/encoding/compactjson"
)

const (
	// maxDelta is the size above which objects are not compared with their siblings.
	maxDelta = 128 << 10
	// Objects below the size small are compressed more thoroughly, since a few bytes are much
	// of their cost. For Pods, that would add a fifteenth to the CPU of a start.
	small = 1500
	// A small base stays compressed until this many bits of its members field are set,
	// which takes about 16 objects.
	manyMembers = 13
)

// Compressed is an object, and a header that is stored as it is. It is immutable.
type Compressed struct {
	base *base
	// data is the header's length, the header, and a delta unless the object is the
	// base itself. They share an allocation.
	data string
}

func newCompressed(b *base, header, delta []byte) Compressed {
	var length [binary.MaxVarintLen64]byte
	return Compressed{b, string(binary.AppendUvarint(length[:0], uint64(len(header)))) + string(header) + string(delta)}
}

func (p Compressed) split() (header, delta string) {
	length, rest := cutUvarint(p.data)
	return rest[:length], rest[length:]
}

// Header returns the header that was given to Compress.
func (p Compressed) Header() string {
	header, _ := p.split()
	return header
}

type base struct {
	form atomic.Pointer[form]

	// The Compressor's mutex guards these.
	cost    int32  // its size when it was made
	deltas  int32  // the size of the deltas against it, in all
	excess  int32  // what they have cost beyond deltas against a fresh base
	members uint32 // a bit for each object that has used it, by hash
}

// form is how a base is stored.
type form struct {
	data []byte
	dict *dictionary // nil for s2 without one, and uncompressed for none at all
}

var uncompressed = new(dictionary)

func newBase(data []byte, dict *dictionary) *base {
	b := &base{cost: int32(len(data))}
	b.form.Store(&form{bytes.Clone(data), dict})
	return b
}

// Buffer holds decompressed bytes.
type Buffer struct {
	base, object []byte
	runs         []Run
	lasting      []byte // the base of runs, if readers may share it
}

// Origin describes what was last decompressed into the buffer, and is valid as long as that is.
func (b *Buffer) Origin() Origin {
	if b.lasting == nil {
		return Origin{}
	}
	return Origin{b.object, b.lasting, b.runs}
}

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a buffer, which the caller should release.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release ends the use of the buffer and of all that was decompressed into it.
func (b *Buffer) Release() {
	b.lasting = nil
	buffers.Put(b)
}

// Decompress returns the object's bytes. They must not be changed, and are valid until
// buf is used again or released.
func (p Compressed) Decompress(buf *Buffer) []byte {
	f := p.base.form.Load()
	data := f.decompress(buf)
	_, delta := p.split()
	if buf.lasting = nil; delta == "" {
		return data
	}
	if f.dict == uncompressed && len(data) <= maxShared {
		buf.lasting = data
	}
	buf.object, buf.runs = applyDelta(buf.object[:0], buf.runs[:0], data, delta)
	return buf.object
}

func (b *base) decompress(buf *Buffer) []byte { return b.form.Load().decompress(buf) }

func (f *form) decompress(buf *Buffer) []byte {
	var err error
	switch f.dict {
	case uncompressed:
		return f.data
	case nil:
		buf.base, err = s2.Decode(buf.base, f.data)
	default:
		buf.base, err = f.dict.decoder.Decode(buf.base, f.data)
	}
	if err != nil {
		panic(fmt.Sprintf("the cache's memory is corrupt: %v", err))
	}
	return buf.base
}

// Compressor holds what the objects of one kind share. Its zero value is ready, and it is safe for
// concurrent use.
type Compressor struct {
	// Vocabulary makes the kind's JSON compact, which callers do before they compress it.
	Vocabulary compactjson.Vocabulary

	mu       sync.Mutex
	families map[uint64]weak.Pointer[base]
	sweepAt  int // the number of families at which dead ones are next dropped
	trainer  trainer
	sharer   sharer
}

// workspace is the scratch memory of Compress. All Compressors draw on one pool.
type workspace struct {
	matcher    matcher
	matched    *base // the matcher's
	matchedBuf Buffer

	buf Buffer
	out []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Compress compresses data, which it doesn't keep. Objects of one family are expected
// to be alike, and object tells them apart. A wrong guess in either costs only space.
func (p *Compressor) Compress(family uint64, object uint32, header, data []byte) Compressed {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)

	// An object without siblings replaces its base, rather than keep the old one
	// alive beside a delta.
	member := uint32(1) << (object % 32)
	if b := p.families[family].Value(); b != nil && b.members != member && len(data) <= maxDelta {
		// A list brings siblings one after the other.
		if w.matched != b {
			w.matched = b
			w.matcher.reset(b.decompress(&w.matchedBuf))
		}
		w.out = w.matcher.appendDelta(w.out[:0], data)
		if b.accepts(len(w.out)) {
			b.members |= member
			b.grow(len(w.out), w.matcher.base)
			return newCompressed(b, header, w.out)
		}
	}

	b := p.trainer.compress(w, data)
	b.members = member
	if len(data) <= maxDelta {
		if len(p.families) >= p.sweepAt {
			p.sweep()
		}
		handle := weak.Make(b)
		p.families[family] = handle
		p.trainer.learn(w, handle, int(b.cost))
	}
	return newCompressed(b, header, nil)
}

// accepts decides between a delta of the given size and a new base. A family drifts
// from its base as it is updated. Once the drift has cost as much as a new base
// would, the family gets one.
func (b *base) accepts(delta int) bool {
	cost := int(b.cost)
	b.excess += int32(max(0, delta-cost/2))
	return delta < cost && int(b.excess) < cost
}

// grow notes a delta. Most reads are of the members of large families, and most of the
// time to decompress one goes to its base. So a large base is kept uncompressed once
// that costs no more than four times its deltas, and a small one once many share the cost.
func (b *base) grow(delta int, decompressed []byte) {
	b.deltas = min(b.deltas+int32(delta), maxDelta)
	worthIt := 4*int(b.deltas) >= len(decompressed) && (len(decompressed) >= small || bits.OnesCount32(b.members) >= manyMembers)
	if worthIt && b.form.Load().dict != uncompressed {
		b.form.Store(&form{bytes.Clone(decompressed), uncompressed})
	}
}

// Trim forgets the families that have no objects left.
func (p *Compressor) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweep(); len(p.families) == 0 {
		p.trainer = trainer{}
	}
}

func (p *Compressor) sweep() {
	maps.DeleteFunc(p.families, func(_ uint64, b weak.Pointer[base]) bool { return b.Value() == nil })
	// Maps don't shrink.
	live := make(map[uint64]weak.Pointer[base], len(p.families))
	maps.Copy(live, p.families)
	p.families, p.sweepAt = live, 2*len(live)+64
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
