package compress

import (
	"github.com/klauspost/compress/s2"
)

// These are about the sizes of an object and a base without their bytes.
const objectOverhead, baseOverhead = 16, 96

// Sizer adds up the memory of compressed objects, and counts what they share once.
// It leaves out a dictionary that belongs to all clusters.
type Sizer struct {
	Bytes int
	bases map[*base]bool
	dicts map[*dictionary]bool
}

// Add counts the memory of p.
func (s *Sizer) Add(p *Compressed) {
	s.Bytes += objectOverhead + len(p.bytes())
	if s.bases[p.Head] {
		return
	}
	if s.bases == nil {
		s.bases, s.dicts = map[*base]bool{}, map[*dictionary]bool{nil: true, uncompressed: true}
	}
	s.bases[p.Head] = true
	f := p.Head.form.Load()
	s.Bytes += baseOverhead + f.size()
	if dict := f.Head; !s.dicts[dict] && !dict.shared {
		s.dicts[dict] = true
		s.Bytes += len(dict.content)
	}
}

// Retains returns the most memory that holding two objects, either of which may be nil,
// can keep alive, apart from dictionaries. A base counts as uncompressed, which it
// may become later.
func Retains(a, b *Compressed) (size int) {
	var counted *base
	for _, p := range [2]*Compressed{a, b} {
		if p == nil {
			continue
		}
		if size += objectOverhead + len(p.bytes()); p.Head != counted {
			size, counted = size+p.Head.maxSize(), p.Head
		}
	}
	return size
}

func (b *base) maxSize() int {
	f := b.form.Load()
	if size := f.decompressedSize(); size <= maxDelta {
		return baseOverhead + max(size, f.size())
	}
	return baseOverhead + f.size()
}

// Size returns about the number of bytes that Decompress would.
func (p *Compressed) Size() int { return p.Head.form.Load().decompressedSize() }

func (f *form) decompressedSize() int {
	_, data := f.split()
	if f.Head == uncompressed {
		return len(data)
	}
	size, _ := s2.DecodedLen(data) // which has written it
	return size
}
