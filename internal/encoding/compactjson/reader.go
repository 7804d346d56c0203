package compactjson

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// Kind is the type of a value, as far as its tag tells.
type Kind uint8

// The kinds of values.
const (
	Other Kind = iota // such as a fraction; it can be had as JSON
	Null
	Bool
	Int
	String
	Object
	Array
	Part // an object that can be had only as JSON
)

// Reader reads values one after the other. Each method that returns false has read
// nothing. The data must come from this package.
type Reader struct {
	data    []byte
	pos     int
	lastID  int // where the last ID that was read begins
	symbols []string
	ids     []SymbolID
	scratch []byte
	short   [64]byte // scratch, for as long as it suffices
}

// Reset makes the reader start on data.
func (r *Reader) Reset(data []byte, symbols *Symbols) {
	list := symbols.load()
	if r.data, r.pos, r.lastID, r.symbols, r.ids = data, 0, len(data), list.texts, list.ids; r.scratch == nil {
		r.scratch = r.short[:0]
	}
}

// Kind returns the kind of the next value.
func (r *Reader) Kind() Kind {
	switch r.data[r.pos] {
	case tagPart:
		return Part
	case tagRaw:
		return Other
	case tagNull:
		return Null
	case tagFalse, tagTrue:
		return Bool
	case tagInt:
		return Int
	case tagObject:
		return Object
	case tagArray:
		return Array
	default:
		return String
	}
}

func (r *Reader) take(tag byte) bool {
	if r.data[r.pos] != tag {
		return false
	}
	r.pos++
	return true
}

func (r *Reader) length() int {
	if b := r.data[r.pos]; b < 0x80 {
		r.pos++
		return int(b)
	}
	n, size := binary.Uvarint(r.data[r.pos:])
	r.pos += size
	return int(n)
}

func (r *Reader) bytes(n int) []byte {
	r.pos += n
	return r.data[r.pos-n : r.pos]
}

// id reads a reference to an ID of n bytes.
func (r *Reader) id(n int) []byte {
	distance := int(r.data[r.pos]) - 1
	if r.pos++; distance < 0 {
		r.lastID, distance = r.lastID-n, 0
	}
	return r.data[r.lastID+distance:][:n]
}

// Null reads a null.
func (r *Reader) Null() bool { return r.take(tagNull) }

// Bool reads true or false.
func (r *Reader) Bool() (value, ok bool) {
	value = r.take(tagTrue)
	return value, value || r.take(tagFalse)
}

// Int reads a whole number.
func (r *Reader) Int() (int64, bool) {
	if !r.take(tagInt) {
		return 0, false
	}
	n, size := binary.Varint(r.data[r.pos:])
	r.pos += size
	return n, true
}

// Time reads a string that was stored as a time, in the local zone.
func (r *Reader) Time() (time.Time, bool) {
	if !r.take(tagTime) {
		return time.Time{}, false
	}
	return time.Unix(int64(binary.BigEndian.Uint32(r.id(4))), 0), true
}

// Object reads the start of an object, and returns its number of members.
func (r *Reader) Object() (int, bool) {
	if !r.take(tagObject) {
		return 0, false
	}
	return r.length(), true
}

// Array reads the start of an array, and returns its length.
func (r *Reader) Array() (int, bool) {
	if !r.take(tagArray) {
		return 0, false
	}
	return r.length(), true
}

// Symbol reads a string or name that is a symbol, which needs no copy.
func (r *Reader) Symbol() (string, bool) {
	tag := r.data[r.pos]
	if tag >= tagSymbol {
		r.pos++
		return r.symbols[tag-tagSymbol], true
	}
	if tag < tagWideSymbol {
		return "", false
	}
	r.pos += 2
	return r.symbols[int(tag-tagWideSymbol)<<8|int(r.data[r.pos-1])], true
}

// SymbolID is Symbol for a caller that may know the symbol already.
func (r *Reader) SymbolID() (SymbolID, bool) {
	tag := r.data[r.pos]
	if tag >= tagSymbol {
		r.pos++
		return r.ids[tag-tagSymbol], true
	}
	if tag < tagWideSymbol {
		return 0, false
	}
	r.pos += 2
	return r.ids[int(tag-tagWideSymbol)<<8|int(r.data[r.pos-1])], true
}

// Text reads any string or name. The result is valid until the next call.
func (r *Reader) Text() ([]byte, bool) {
	switch tag := r.data[r.pos]; {
	case tag >= tagShort && tag < tagWideSymbol:
		r.pos++
		return r.bytes(int(tag - tagShort)), true
	case r.take(tagLong), r.take(tagEscaped):
		return r.bytes(r.length()), true
	case tag == tagSpelled:
		c := jsonscan.At(r.JSON())
		text := c.Text()
		return text, !c.Failed()
	case r.Kind() != String:
		return nil, false
	}
	r.scratch = r.appendSpelling(r.scratch[:0])
	return r.scratch, true
}

// JSON reads any value as the text that it came from. The result is valid until the
// next call.
func (r *Reader) JSON() []byte {
	r.scratch = r.AppendJSON(r.scratch[:0])
	return r.scratch
}

// AppendJSON is JSON that appends to dst.
func (r *Reader) AppendJSON(dst []byte) []byte {
	tag := r.data[r.pos]
	if tag >= tagSpelled {
		return append(r.appendSpelling(append(dst, '"')), '"')
	}
	if tag == tagInt {
		n, _ := r.Int()
		return strconv.AppendInt(dst, n, 10)
	}
	r.pos++
	switch tag {
	case tagNull:
		return append(dst, "null"...)
	case tagFalse:
		return append(dst, "false"...)
	case tagTrue:
		return append(dst, "true"...)
	case tagPart:
		return append(dst, r.symbols[r.length()]...)
	case tagRaw:
		return append(dst, r.bytes(r.length())...)
	case tagObject:
		return r.appendMembers(dst)
	}
	dst = append(dst, '[')
	for i := range r.length() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = r.AppendJSON(dst)
	}
	return append(dst, ']')
}

// appendSpelling reads a string, and appends what stood between its quotes.
func (r *Reader) appendSpelling(dst []byte) []byte {
	if symbol, ok := r.Symbol(); ok {
		return append(dst, symbol...)
	}
	tag := r.data[r.pos]
	switch r.pos++; tag {
	case tagSpelled:
		return r.appendSpelling(dst)
	case tagEscaped:
		return appendEscaped(dst, r.bytes(r.length()))
	case tagLong:
		return append(dst, r.bytes(r.length())...)
	case tagJoined:
		return r.appendSpelling(r.appendSpelling(r.appendSpelling(dst)))
	case tagTime:
		return appendTime(dst, binary.BigEndian.Uint32(r.id(4)))
	case tagUUID:
		return appendUUID(dst, r.id(16))
	case tagHex:
		digits := int(r.bytes(1)[0])
		return appendHex(dst, r.id((digits+1)/2), digits)
	default:
		return append(dst, r.bytes(int(tag-tagShort))...)
	}
}

// appendMembers has shortcuts for managedFields, which are symbols with empty objects.
func (r *Reader) appendMembers(dst []byte) []byte {
	dst = append(dst, '{')
	for i := range r.length() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if name, ok := r.Symbol(); ok {
			dst = append(append(append(dst, '"'), name...), '"')
		} else {
			dst = r.AppendJSON(dst)
		}
		if r.data[r.pos] == tagObject && r.data[r.pos+1] == 0 {
			dst, r.pos = append(dst, ":{}"...), r.pos+2
		} else {
			dst = r.AppendJSON(append(dst, ':'))
		}
	}
	return append(dst, '}')
}

// Enter reads an object up to the value of its first member of that name.
func (r *Reader) Enter(name string) bool {
	n, _ := r.Object()
	for range n {
		if text, _ := r.Text(); string(text) == name {
			return true
		}
		r.Skip()
	}
	return false
}

// AppendExcept is AppendJSON for an object, less its members of that name.
func (r *Reader) AppendExcept(dst []byte, name string) []byte {
	n, _ := r.Object()
	dst = append(dst, '{')
	for empty := len(dst); n > 0; n-- {
		before := len(dst)
		if before > empty {
			dst = append(dst, ',')
		}
		key := len(dst)
		if dst = r.AppendJSON(dst); string(dst[key+1:len(dst)-1]) == name {
			dst = dst[:before]
			r.Skip()
		} else {
			dst = r.AppendJSON(append(dst, ':'))
		}
	}
	return append(dst, '}')
}

// Skip passes over any value.
func (r *Reader) Skip() {
	for left := 1; left > 0; left-- {
		tag := r.data[r.pos]
		switch r.pos++; {
		case tag >= tagSymbol:
		case tag >= tagWideSymbol:
			r.pos++
		case tag >= tagShort:
			r.pos += int(tag - tagShort)
		case tag == tagObject:
			left += 2 * r.length()
		case tag == tagArray:
			left += r.length()
		case tag == tagInt, tag == tagPart:
			r.length()
		case tag == tagSpelled:
			left++
		case tag == tagJoined:
			left += 3
		case tag == tagTime:
			r.id(4)
		case tag == tagUUID:
			r.id(16)
		case tag == tagHex:
			r.id((int(r.bytes(1)[0]) + 1) / 2)
		case tag == tagRaw, tag == tagEscaped, tag == tagLong:
			r.bytes(r.length())
		}
	}
}
