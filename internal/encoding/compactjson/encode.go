package compactjson

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"sync"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// Append appends the compact form of JSON text, with no symbols.
func Append(dst, text []byte) []byte { return appendDocument(dst, text, nil) }

func appendDocument(dst, text []byte, v *Vocabulary) []byte {
	e := encoders.Get().(*encoder)
	*e = encoder{in: text, out: dst, ids: e.ids[:0], vocabulary: v}
	defer e.release()
	if e.value(0) && len(trimEnd(e.in)) == 0 {
		slices.Reverse(e.ids)
		return append(e.out, e.ids...)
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
	ids        []byte      // from the last byte to the first
	vocabulary *Vocabulary // may be nil
	// partDepth is the depth of the field set that is being encoded, plus partLevels.
	partDepth int
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) release() {
	*e = encoder{ids: e.ids}
	encoders.Put(e)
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
		return e.text(false)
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
	startsSet := e.vocabulary != nil && e.partDepth == 0 && bytes.HasPrefix(e.in, []byte(fieldSet))
	if startsSet {
		e.partDepth = depth + partLevels
	}
	ok := e.text(e.partDepth == 0 || startsSet) && e.take(':') && e.value(depth)
	if startsSet {
		e.partDepth = 0
	}
	return ok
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

func (e *encoder) text(isName bool) bool {
	if len(e.in) == 0 || e.in[0] != '"' {
		return false
	}
	if end := jsonscan.PlainEnd(e.in, 1); end < len(e.in) && e.in[end] == '"' {
		e.plain(e.in[1:end], isName)
		e.in = e.in[end+1:]
		return true
	}
	var extent jsonscan.Extent
	n, ok := extent.Scan(e.in)
	if ok {
		e.escaped(e.in[1 : n-1])
		e.in = e.in[n:]
	}
	return ok
}

// escaped writes a string that has escapes or goes beyond ASCII, in the form that a read
// needs. That of a field set is its JSON.
func (e *encoder) escaped(spelled []byte) {
	if e.partDepth == 0 {
		if text, ok := unescape(spelled); ok {
			e.out = appendSized(e.out, tagEscaped, text)
			return
		}
	}
	e.out = append(e.out, tagSpelled)
	e.plain(spelled, false)
}

// plain writes a string as it stands.
func (e *encoder) plain(text []byte, isName bool) {
	if e.symbol(text, isName) || e.time(text) {
		return
	}
	switch from, to := findID(text); {
	case from == to:
		e.literal(text)
	case to-from == len(text):
		e.id(text)
	default:
		if e.out = append(e.out, tagJoined); !e.symbol(text[:from], false) {
			e.literal(text[:from])
		}
		e.id(text[from:to])
		e.plain(text[to:], false)
	}
}

func (e *encoder) symbol(text []byte, isName bool) bool {
	symbol, known := e.vocabulary.symbol(text, isName)
	if known && symbol < narrowSymbols {
		e.out = append(e.out, tagSymbol+byte(symbol))
	} else if known {
		e.out = append(e.out, tagWideSymbol+byte(symbol>>8), byte(symbol))
	}
	return known
}

func (e *encoder) literal(text []byte) {
	if len(text) <= maxShort {
		e.out = append(append(e.out, tagShort+byte(len(text))), text...)
	} else {
		e.out = appendSized(e.out, tagLong, text)
	}
}
