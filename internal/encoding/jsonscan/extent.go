// Package jsonscan walks JSON without building values. It trusts its input to come
// from an encoder: on malformed text it fails or returns nonsense, but never panics.
package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// Extent finds the end of one value whose bytes may arrive in pieces.
type Extent struct {
	pos    int
	depth  int
	quoted uint64 // lowBits within a string, and else zero
}

// Scan returns the length of the value that starts at data[0]. If data ends first,
// it returns false, and can be called again with more data appended.
func (e *Extent) Scan(data []byte) (int, bool) {
	switch {
	case len(data) == 0:
		return 0, false
	case data[0] == '"':
		return e.stringEnd(data)
	case data[0] == '{', data[0] == '[':
		return e.containerEnd(data)
	}
	return scalarEnd(data)
}

func (e *Extent) stringEnd(data []byte) (int, bool) {
	for e.pos = max(e.pos, 1); e.pos < len(data); e.pos += 2 {
		if e.pos = quoteOrEscape(data, e.pos); e.pos == len(data) {
			break
		}
		if data[e.pos] == '"' {
			return e.pos + 1, true
		}
	}
	return 0, false
}

// containerEnd counts the brackets outside strings. Tokens are short, and a branch for each would
// often be mispredicted. So it takes a word at a time, unless that has an escape or may be the last.
func (e *Extent) containerEnd(data []byte) (int, bool) {
	i, depth, quoted := e.pos, e.depth, e.quoted
	for i < len(data) {
		for ; i+8 <= len(data); i += 8 {
			word := binary.LittleEndian.Uint64(data[i:])
			// Multiplying adds to each byte those before it, so an odd byte is within a string.
			inside := (equal(word, '"')*lowBits ^ quoted) & lowBits
			braces := word | lowBits*('{'-'[')
			closed := sum(equal(braces, '}') &^ inside)
			if closed >= depth || equal(word, '\\') != 0 {
				break
			}
			depth += sum(equal(braces, '{')&^inside) - closed
			quoted = inside >> 56 * lowBits
		}
		for end := min(i+8, len(data)); i < end; i++ {
			switch c := data[i]; {
			case c == '"':
				quoted ^= lowBits
			case c == '\\':
				i++
			case quoted != 0:
			case c == '{', c == '[':
				depth++
			case c == '}', c == ']':
				if depth--; depth == 0 {
					return i + 1, true
				}
			}
		}
	}
	*e = Extent{pos: i, depth: depth, quoted: quoted}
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

// equal has a one for each byte of word that is c, and a zero for each other.
func equal(word uint64, c byte) uint64 {
	x := word ^ lowBits*uint64(c)
	return ^(x&^highBits + lowBits*0x7f | x) & highBits >> 7
}

// sum adds the bytes of a result of equal.
func sum(ones uint64) int { return int(ones * lowBits >> 56) }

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
