// Package compactjson is the form in which the cache keeps JSON. It gives back the same
// text byte for byte, so no reader loses a field, but is a quarter of the size and can
// be decoded without scanning.
//
// A value is a tag byte and what follows it. Arrays and objects state their length.
// Names and strings that many objects have are numbers in a table of symbols, and
// times and IDs are binary. The form exists only in memory.
package compactjson

import "sync/atomic"

const (
	tagNull = iota
	tagFalse
	tagTrue
	tagObject  // uvarint count, then a name and a value for each member
	tagArray   // uvarint count, then the elements
	tagInt     // varint
	tagRaw     // uvarint length, then JSON text that has no shorter form
	tagEscaped // uvarint length, then a quoted string with escapes or beyond ASCII
	tagLong    // uvarint length, then a string that needs no escapes
	tagTime    // four bytes of Unix seconds
	tagUUID    // sixteen bytes
	tagHex     // uvarint length, then that many bytes, written as lower-case digits
	tagPart    // uvarint symbol, which is the JSON of an object in a field set

	// Each of these starts a range of tags.
	tagShort      = 32  // plus the length, then a string that needs no escapes
	tagWideSymbol = 96  // plus the high bits of a symbol, then its low byte
	tagSymbol     = 128 // plus a symbol

	maxShort      = tagWideSymbol - tagShort - 1
	narrowSymbols = 256 - tagSymbol
)

// maxDepth is where nesting is no longer followed, to bound the recursion.
const maxDepth = 200

// Symbols is a table of strings that only grows. A nil table is empty.
type Symbols struct {
	strings atomic.Pointer[[]string]
	serial  SymbolID // unique in the process, and shifted past a symbol's number
}

// SymbolID stands for one symbol of one table. It is never zero.
type SymbolID uint64

// SameTable reports whether both symbols are from one table.
func (id SymbolID) SameTable(other SymbolID) bool { return id>>16 == other>>16 }

var tables atomic.Uint64

func newSymbols() *Symbols { return &Symbols{serial: SymbolID(tables.Add(1) << 16)} }

func (s *Symbols) load() []string {
	if s != nil {
		if strings := s.strings.Load(); strings != nil {
			return *strings
		}
	}
	return nil
}
