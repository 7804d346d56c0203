package compactjson

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// Append appends the compact form of JSON text, with no symbols.
func Append(dst, text []byte) []byte { return appendDocument(dst, text, nil) }

func appendDocument(dst, text []byte, v *Vocabulary) []byte {
	e := encoder{in: text, out: dst, vocabulary: v}
	if e.value(0) && len(trimEnd(e.in)) == 0 {
		return e.out
	}
	// It has white space inside, as the server writes only when asked to.
	return appendSized(dst, tagRaw, trimEnd(text))
}

func trimEnd(text []byte) []byte {
	for len(text) > 0 && text[len(text)-1] == '\n' {
		text = text[:len(text)-1]
	}
	return text
}

func appendSized(dst []byte, tag byte, data []byte) []byte {
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(data))), data...)
}

// Objects down to partLevels below a member named fieldSet may become symbols. A whole
// set often names an owner's UID, while what it says of the spec is common.
const (
	fieldSet   = `"fieldsV1"`
	partLevels = 3
)

type encoder struct {
	in, out    []byte
	vocabulary *Vocabulary // may be nil
	// partDepth is the depth of the field set that is being encoded, plus partLevels.
	partDepth int
}

func (e *encoder) take(mark byte) bool {
	if len(e.in) == 0 || e.in[0] != mark {
		return false
	}
	e.in = e.in[1:]
	return true
}

func (e *encoder) value(depth int) bool {
	switch {
	case len(e.in) == 0 || depth > maxDepth:
		return false
	case e.in[0] == '"':
		return e.text()
	case e.in[0] == '{' && depth < e.partDepth && e.part():
		return true
	case e.take('{'):
		return e.container(tagObject, '}', depth)
	case e.take('['):
		return e.container(tagArray, ']', depth)
	}
	var extent jsonscan.Extent
	n, ok := extent.Scan(e.in)
	if !ok || n == 0 {
		return false
	}
	e.scalar(e.in[:n])
	e.in = e.in[n:]
	return true
}

func (e *encoder) container(tag, closing byte, depth int) bool {
	e.out = append(e.out, tag, 0)
	countAt, count := len(e.out)-1, uint64(0)
	for ; !e.take(closing); count++ {
		if count > 0 && !e.take(',') || tag == tagObject && !e.member(depth+1) || tag == tagArray && !e.value(depth+1) {
			return false
		}
	}
	if count < 0x80 {
		e.out[countAt] = byte(count)
	} else {
		e.out = slices.Replace(e.out, countAt, countAt+1, binary.AppendUvarint(nil, count)...)
	}
	return true
}

func (e *encoder) member(depth int) bool {
	if e.vocabulary != nil && e.partDepth == 0 && bytes.HasPrefix(e.in, []byte(fieldSet)) {
		e.partDepth = depth + partLevels
		defer func() { e.partDepth = 0 }()
	}
	return e.text() && e.take(':') && e.value(depth)
}

// part writes the next value as a symbol, if it is one.
func (e *encoder) part() bool {
	var extent jsonscan.Extent
	n, whole := extent.Scan(e.in[:min(len(e.in), maxPart)])
	if !whole {
		return false
	}
	symbol, known := e.vocabulary.part(e.in[:n])
	if known {
		e.out, e.in = binary.AppendUvarint(append(e.out, tagPart), uint64(symbol)), e.in[n:]
	}
	return known
}

func (e *encoder) scalar(text []byte) {
	switch string(text) {
	case "null":
		e.out = append(e.out, tagNull)
	case "false":
		e.out = append(e.out, tagFalse)
	case "true":
		e.out = append(e.out, tagTrue)
	default:
		var again [20]byte
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil && slices.Equal(text, strconv.AppendInt(again[:0], n, 10)) {
			e.out = binary.AppendVarint(append(e.out, tagInt), n)
		} else {
			e.out = appendSized(e.out, tagRaw, text)
		}
	}
}

func (e *encoder) text() bool {
	if len(e.in) == 0 || e.in[0] != '"' {
		return false
	}
	if end := jsonscan.PlainEnd(e.in, 1); end < len(e.in) && e.in[end] == '"' {
		e.plain(e.in[1:end])
		e.in = e.in[end+1:]
		return true
	}
	var extent jsonscan.Extent
	n, ok := extent.Scan(e.in)
	e.out, e.in = appendSized(e.out, tagEscaped, e.in[:n]), e.in[n:]
	return ok
}

func (e *encoder) plain(text []byte) {
	if e.binary(text) {
		return
	}
	switch symbol, known := e.vocabulary.symbol(text); {
	case known && symbol < narrowSymbols:
		e.out = append(e.out, tagSymbol+byte(symbol))
	case known:
		e.out = append(e.out, tagWideSymbol+byte(symbol>>8), byte(symbol))
	case len(text) <= maxShort:
		e.out = append(append(e.out, tagShort+byte(len(text))), text...)
	default:
		e.out = appendSized(e.out, tagLong, text)
	}
}

// binary writes a time, a UUID or a run of hexadecimal digits, if text is one that
// would be spelled the same way again.
func (e *encoder) binary(text []byte) bool {
	var again [uuidLength]byte
	switch {
	case len(text) == timeLength && text[timeLength-1] == 'Z':
		t, err := time.Parse(time.RFC3339, string(text))
		if seconds := t.Unix(); err == nil && 0 <= seconds && seconds <= math.MaxUint32 && slices.Equal(text, appendTime(again[:0], uint32(seconds))) {
			e.out = binary.BigEndian.AppendUint32(append(e.out, tagTime), uint32(seconds))
			return true
		}
	case len(text) == uuidLength && text[8] == '-':
		var id [16]byte
		digits := append(append(append(append(append(again[:0], text[:8]...), text[9:13]...), text[14:18]...), text[19:23]...), text[24:]...)
		if _, err := hex.Decode(id[:], digits); err == nil && slices.Equal(text, appendUUID(again[:0], id[:])) {
			e.out = append(append(e.out, tagUUID), id[:]...)
			return true
		}
	case len(text) >= 8 && len(text)%2 == 0 && !slices.ContainsFunc(text, notHexDigit):
		e.out, _ = hex.AppendDecode(binary.AppendUvarint(append(e.out, tagHex), uint64(len(text)/2)), text)
		return true
	}
	return false
}

func notHexDigit(c byte) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') }

const timeLength, uuidLength = len("2006-01-02T15:04:05Z"), 36

func appendTime(dst []byte, seconds uint32) []byte {
	return time.Unix(int64(seconds), 0).UTC().AppendFormat(dst, time.RFC3339)
}

func appendUUID(dst, id []byte) []byte {
	const digits = "0123456789abcdef"
	text := [uuidLength]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	for i, at := range [16]uint8{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34} {
		text[at], text[at+1] = digits[id[i]>>4], digits[id[i]&0xf]
	}
	return append(dst, text[:]...)
}
