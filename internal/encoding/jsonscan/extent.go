// Package jsonscan walks JSON without building values. It trusts its input to come
// from an encoder: on malformed text it fails or returns nonsense, but never panics.
package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// Extent finds the end of one value whose bytes may arrive in pieces.
type Extent struct {
	pos      int
	depth    int
	inString bool
}

// Scan returns the length of the value that starts at data[0]. If data ends first,
// it returns false, and can be called again with more data appended.
func (e *Extent) Scan(data []byte) (int, bool) {
	if len(data) > 0 && data[0] != '{' && data[0] != '[' && data[0] != '"' {
		return scalarEnd(data)
	}
	i, depth, inString := e.pos, e.depth, e.inString
	for i < len(data) {
		if inString {
			if i = quoteOrEscape(data, i); i == len(data) {
				break
			}
			if data[i] == '\\' {
				i += 2
				continue
			}
			i++
			if inString = false; depth == 0 {
				return i, true
			}
			continue
		}
		c := data[i]
		i++
		switch c {
		case '"':
			inString = true
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i, true
			}
		}
	}
	*e = Extent{pos: i, depth: depth, inString: inString}
	return 0, false
}

func scalarEnd(data []byte) (int, bool) {
	for i, c := range data {
		if c <= ' ' || c == ',' || c == '}' || c == ']' {
			return i, true
		}
	}
	return 0, false
}

// Words of eight bytes are searched at once.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// stops sets the high bit of the first byte of word that is a quote or a backslash.
// Later bytes may be flagged wrongly.
func stops(word uint64) uint64 {
	quotes, escapes := word^(lowBits*'"'), word^(lowBits*'\\')
	return ((quotes-lowBits)&^quotes | (escapes-lowBits)&^escapes) & highBits
}

// quoteOrEscape returns the index of the next quote or backslash, or len(data).
func quoteOrEscape(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if found := stops(binary.LittleEndian.Uint64(data[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// PlainEnd returns the index of the next quote, backslash or byte beyond ASCII, or len(data).
func PlainEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		if found := stops(word) | word&highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] != '"' && data[i] != '\\' && data[i] < 0x80 {
		i++
	}
	return i
}
