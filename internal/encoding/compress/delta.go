package compress

import "encoding/binary"

// A delta rebuilds an object from a base. It is a series of steps, each
//
//	byte     flags, and the length of a literal; if that is longLiteral, a uvarint follows
//	bytes    the literal, which takes the place of as many bytes of the base
//	uvarint  the number of bytes to copy from the base after it
//	varint   only with flagMoved: how far from there those bytes are
//
// and the last step ends after its literal. Siblings differ mostly in IDs and times of
// equal length, so most steps cost two bytes beyond their literal.
//
// s2 could do this with the base as its dictionary, but it builds 32 KB of tables for
// each, and can't halve an ID.
const (
	flagMoved = 0x80
	// flagDigits marks a literal that differs from the base only in hexadecimal digits.
	// It holds those, two to a byte.
	flagDigits  = 0x40
	longLiteral = 0x3f

	// minDigits is how many digits make up for the extra steps.
	minDigits = 12
	hexDigits = "0123456789abcdef"
)

// digitValue is one more than the value of a digit, and zero for any other byte.
var digitValue = func() (table [256]byte) {
	for i := range hexDigits {
		table[hexDigits[i]] = byte(i + 1)
	}
	return table
}()

// appendDelta appends the delta that rebuilds src from the base.
func (m *matcher) appendDelta(dst, src []byte) []byte {
	at := 0 // the place in the base that the next literal takes
	m.steps(src, func(literal []byte, length, offset int) {
		var flags byte
		for {
			under := m.base[min(at, len(m.base)):]
			from, to := digitRun(literal, under)
			switch {
			case from == to:
				to = len(literal)
			case from > 0:
				to = from
			default:
				flags = flagDigits
			}
			last := to == len(literal)
			if last && offset != 0 {
				flags |= flagMoved
			}
			dst, at = appendLiteral(dst, flags, literal[:to]), at+to
			if last {
				break
			}
			dst, literal, flags = append(dst, 0), literal[to:], 0
		}
		if length > 0 {
			dst = binary.AppendUvarint(dst, uint64(length))
		}
		if offset != 0 {
			dst = binary.AppendVarint(dst, int64(offset))
		}
		at += offset + length
	})
	return dst
}

// digitRun finds the first part of literal that is worth writing as digits.
func digitRun(literal, under []byte) (from, to int) {
	if len(literal) > small {
		return 0, 0 // such as a Secret's value
	}
	digits := 0
	for ; to < min(len(literal), len(under)); to++ {
		switch {
		case digitValue[literal[to]] != 0 && digitValue[under[to]] != 0:
			digits++
		case literal[to] == under[to]:
		case digits >= minDigits:
			return from, to
		default:
			from, digits = to+1, 0
		}
	}
	if digits < minDigits {
		return 0, 0
	}
	return from, to
}

func appendLiteral(dst []byte, flags byte, literal []byte) []byte {
	if dst = append(dst, flags|byte(min(len(literal), longLiteral))); len(literal) >= longLiteral {
		dst = binary.AppendUvarint(dst, uint64(len(literal)))
	}
	if flags&flagDigits == 0 {
		return append(dst, literal...)
	}
	odd := false
	for _, c := range literal {
		if value := digitValue[c]; value != 0 {
			if odd = !odd; odd {
				dst = append(dst, value-1)
			} else {
				dst[len(dst)-1] |= (value - 1) << 4
			}
		}
	}
	return dst
}

// applyDelta appends the object that delta describes, and the runs that it has from base.
func applyDelta(dst []byte, runs []Run, base, delta []byte) ([]byte, []Run) {
	for at := 0; ; {
		flags, literal := delta[0], int(delta[0]&longLiteral)
		if delta = delta[1:]; literal == longLiteral {
			literal, delta = cutUvarint(delta)
		}
		if flags&flagDigits == 0 {
			dst, delta = append(dst, delta[:literal]...), delta[literal:]
		} else {
			dst = append(dst, base[at:at+literal]...)
			delta = replaceDigits(dst[len(dst)-literal:], delta)
		}
		if len(delta) == 0 {
			return dst, runs
		}
		var length, offset int
		if length, delta = cutUvarint(delta); flags&flagMoved != 0 {
			offset, delta = cutUvarint(delta)
		}
		if at += literal + (offset>>1 ^ -(offset & 1)); length > 0 {
			runs = append(runs, Run{int32(len(dst)), int32(len(dst) + length), int32(at)})
			dst = append(dst, base[at:at+length]...)
			at += length
		}
	}
}

func replaceDigits(text, delta []byte) (rest []byte) {
	var n uint // Dividing an int would take half as long again.
	for i, c := range text {
		if digitValue[c] != 0 {
			text[i] = hexDigits[delta[n/2]>>(n%2*4)&0xf]
			n++
		}
	}
	return delta[(n+1)/2:]
}
