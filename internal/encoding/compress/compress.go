// Package compress compresses the objects of one kind against each other.
//
// An object is either a base, compressed with a dictionary of its kind, or a delta
// against the base of its family. A compressed object holds what it needs to be decompressed,
// so bases and dictionaries are freed with the last object that uses them.
package compress

import (
	"hash/maphash"
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"unique"
	"weak"

	"github.com/vane/vane/internal/encoding/compactjson"
)

const (
	// maxDelta is the size above which objects are not compared with their siblings.
	maxDelta = 128 << 10
	// A sibling may lack this much of its base, as a Pod does that has no status yet.
	maxLacking = 8 << 10
	// Objects below the size small are compressed more thoroughly, since a few bytes are much
	// of their cost. For Pods, that would add a fifteenth to the CPU of a start.
	small = 1500
	// A small base stays compressed until this many bits of its siblings field are set,
	// which takes about 16 objects.
	manyMembers = 13
)

// Object is what Compress takes. It keeps none of the bytes.
type Object struct {
	// Family is the same for objects that are expected to be alike. A wrong guess costs only space.
	Family uint64
	// Key tells the objects apart, and Header is stored as it is. Both can be read without decompressing.
	Key, Header []byte
	Data        []byte
	// Listed says that many objects come in a row. Thorough compression clears half a megabyte
	// of tables, which is quick only while they are in the processor's cache.
	Listed bool
}

// Traits are a comparable value of the caller's. They are kept once for a family, so its objects should have the same.
type Traits any

type base struct {
	form   atomic.Pointer[form]
	traits unique.Handle[Traits]

	// The Compressor's mutex guards these.
	cost     int32  // its size when it was made
	deltas   int32  // the size of the deltas against it, in all
	excess   int32  // what they have cost beyond deltas against a fresh base
	siblings uint32 // a bit for each object with such a delta, by hash
}

func (b *base) decompress(buf *Buffer) []byte { return b.form.Load().decompress(buf) }

// reform stores the same base in another way.
func (b *base) reform(dict *dictionary, data []byte) {
	key, _ := b.form.Load().split()
	b.form.Store(newForm(dict, key, data))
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

// Compress compresses an object.
func (p *Compressor) Compress(o *Object, traits Traits) *Compressed {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)

	if b := p.families[o.Family].Value(); b != nil && b.traits.Value() == traits && len(o.Data) <= maxDelta {
		// A list brings siblings one after the other.
		if w.matched != b {
			w.matched = b
			w.matcher.reset(b.decompress(&w.matchedBuf))
		}
		w.out = w.matcher.appendDelta(w.out[:0], o.Data)
		// What an object lacks costs its delta nothing, but it keeps that alive, and each read unpacks it.
		lacks := len(w.matcher.base) - len(o.Data)
		if b.siblings == 0 && b.form.Load().hasKey(o.Key) {
			// An object without siblings pays for its old version alone, so only a small change is worth the time saved.
			if len(w.out) <= int(b.cost)/4 && lacks <= len(w.matcher.base)/4 {
				return newCompressed(b, o, w.out)
			}
		} else if lacks <= max(len(o.Data), maxLacking) && b.accepts(len(w.out)) {
			b.siblings |= 1 << (maphash.Bytes(seed, o.Key) % 32)
			b.grow(len(w.out), w.matcher.base)
			return newCompressed(b, o, w.out)
		}
	}

	f := p.trainer.compress(w, o)
	b := &base{traits: unique.Make(traits), cost: int32(f.size())}
	b.form.Store(f)
	if len(o.Data) <= maxDelta {
		if len(p.families) >= p.sweepAt {
			p.sweep()
		}
		handle := weak.Make(b)
		p.families[o.Family] = handle
		p.trainer.learn(w, handle, int(b.cost))
	}
	return newCompressed(b, o, nil)
}

var seed = maphash.MakeSeed()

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
	worthIt := 4*int(b.deltas) >= len(decompressed) && (len(decompressed) >= small || bits.OnesCount32(b.siblings) >= manyMembers)
	if worthIt && b.form.Load().Head != uncompressed {
		b.reform(uncompressed, decompressed)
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
