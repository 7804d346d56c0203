package compress

import (
	"github.com/klauspost/compress/s2"
)

// baseOverhead is the size of a base without its data.
const baseOverhead = 56

// Sizer adds up the memory of compressed objects, and counts what they share once.
// It leaves out a dictionary that belongs to all clusters.
type Sizer struct {
	Bytes int
	bases map[*base]bool
	dicts map[*dictionary]bool
}

// Add counts the memory of p.
func (s *Sizer) Add(p Compressed) {
	s.Bytes += len(p.data)
	if s.bases[p.base] {
		return
	}
	if s.bases == nil {
		s.bases, s.dicts = map[*base]bool{}, map[*dictionary]bool{nil: true, uncompressed: true}
	}
	s.bases[p.base] = true
	f := p.base.form.Load()
	s.Bytes += baseOverhead + cap(f.data)
	if !s.dicts[f.dict] && !f.dict.shared {
		s.dicts[f.dict] = true
		s.Bytes += len(f.dict.content)
	}
}

// Retains returns the most memory that holding p and other, either of which may be zero,
// can keep alive, apart from dictionaries. A base counts as uncompressed, which it
// may become later.
func (p Compressed) Retains(other Compressed) int {
	size := len(p.data) + len(other.data) + p.base.maxSize()
	if other.base != p.base {
		size += other.base.maxSize()
	}
	return size
}

func (b *base) maxSize() int {
	if b == nil {
		return 0
	}
	f := b.form.Load()
	size := cap(f.data)
	if f.dict != uncompressed {
		if decompressed, err := s2.DecodedLen(f.data); err == nil && decompressed <= maxDelta {
			size = max(size, decompressed)
		}
	}
	return baseOverhead + size
}
