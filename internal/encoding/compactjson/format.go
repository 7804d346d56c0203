// Package compactjson is the form in which the cache keeps JSON. It gives back the same
// text byte for byte, so no reader loses a field, but is a quarter of the size and can
// be decoded without scanning.
//
// A value is a tag byte and what follows it. Arrays and objects state their length. Names and
// strings that many objects have are numbers in a table of symbols. The form exists only in memory.
//
// Times, UUIDs and runs of hexadecimal digits are IDs. They are what objects of one family
// mostly differ in, so they stand together after the value, in binary, and each only once. The first
// is at the very end. In the value, an ID has a reference: zero for the next that hasn't
// been read, or else one more than the distance from the last that has.
package compactjson

import (
	"hash/maphash"
	"sync/atomic"
)

const (
	tagNull = iota
	tagFalse
	tagTrue
	tagObject  // uvarint count, then a name and a value for each member
	tagArray   // uvarint count, then the elements
	tagInt     // varint
	tagRaw     // uvarint length, then JSON text that has no shorter form
	tagPart    // uvarint symbol, which is the JSON of an object in a field set
	tagSpelled // a string, which is what stood between the quotes, escapes and all
	tagEscaped // uvarint length, then a string that was spelled with the usual escapes
	tagLong    // uvarint length, then a string
	tagJoined  // three strings, of which the second is an ID
	tagTime    // a reference to four bytes of Unix seconds
	tagUUID    // a reference to sixteen bytes
	tagHex     // the number of lower-case digits in a byte, and a reference to them

	// Each of these starts a range of tags.
	tagShort      = 32  // plus the length, then a string
	tagWideSymbol = 96  // plus the high bits of a symbol, then its low byte
	tagSymbol     = 128 // plus a symbol

	maxShort      = tagWideSymbol - tagShort - 1
	narrowSymbols = 256 - tagSymbol
)

// maxDepth is where nesting is no longer followed, to bound the recursion.
const maxDepth = 200

// Symbols is a table of strings that only grows. A nil table is empty.
type Symbols struct{ current atomic.Pointer[symbolList] }

type symbolList struct {
	texts []string
	ids   []SymbolID
}

// SymbolID stands for a symbol's text, in every table of the process. It is never zero.
type SymbolID uint64

// IDOf returns the ID that text has as a symbol. It is a hash with a secret seed, and too long for two texts to meet.
func IDOf(text string) SymbolID { return SymbolID(maphash.String(seed, text)) | 1<<63 }

func idOf(text []byte) SymbolID { return SymbolID(maphash.Bytes(seed, text)) | 1<<63 }

func (s *Symbols) load() symbolList {
	if s != nil {
		if list := s.current.Load(); list != nil {
			return *list
		}
	}
	return symbolList{}
}
