package compress

import (
	"encoding/binary"
	"math/bits"
)

const (
	// A match that keeps the alignment is worth its step at this length. Any other
	// is found by a hash, which reads a word.
	alignedBytes = 4
	word         = 8
	tableBits    = 12
)

// matcher finds the parts of an object that its base also has.
type matcher struct {
	base []byte
	// The table has a hash of width bytes for every stride-th position of the base.
	width, stride int
	hashed        bool
	table         [1 << tableBits]uint32
}

func (m *matcher) reset(base []byte) {
	m.base, m.width, m.stride, m.hashed = base, word, 4, false
	if len(base) < small {
		m.width, m.stride = 6, 2
	}
}

// steps calls emit with each literal, and the length and offset of the match after it.
// The last call has no match.
func (m *matcher) steps(src []byte, emit func(literal []byte, length, offset int)) {
	base := m.base
	done, shift := 0, 0 // src[:done] is emitted; src[i] lies over base[i+shift]
	for i, misses := 0, 0; i+word <= len(src); {
		at, length := m.find(src[i:], i+shift, misses)
		if length == 0 {
			// Speed up through text that has nothing in common.
			misses++
			i += 1 + misses>>8<<1
			continue
		}
		for i > done && at > 0 && src[i-1] == base[at-1] {
			i, at, length = i-1, at-1, length+1
		}
		emit(src[done:i], length, at-(i+shift))
		shift = at - i
		i += length
		done, misses = i, 0
	}
	emit(src[done:], 0, 0)
}

// find returns a place in the base where src's first bytes stand, and their number.
func (m *matcher) find(src []byte, aligned, misses int) (at, length int) {
	if aligned < len(m.base) {
		if n := commonPrefix(src, m.base[aligned:]); n >= alignedBytes {
			return aligned, n
		}
	}
	// A short difference mostly ends in the same alignment. A match that is found
	// late loses nothing, as it is extended backwards.
	if misses < m.stride {
		return 0, 0
	}
	if !m.hashed {
		clear(m.table[:])
		for i := (len(m.base) - word) &^ (m.stride - 1); i >= 0; i -= m.stride {
			m.table[m.hash(m.base[i:])] = uint32(i)
		}
		m.hashed = true
	}
	at = int(m.table[m.hash(src)])
	if n := commonPrefix(src, m.base[at:]); n >= m.width {
		return at, n
	}
	return 0, 0
}

func (m *matcher) hash(data []byte) uint64 {
	return binary.LittleEndian.Uint64(data) << (8 * (word - m.width) & 63) * 0x9e3779b97f4a7c15 >> (64 - tableBits)
}

func commonPrefix(a, b []byte) int {
	n, limit := 0, min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}
