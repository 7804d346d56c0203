package compactjson

import (
	"hash/maphash"
	"sync"
)

const (
	// A string becomes a symbol when it has appeared in this many families in a row.
	// One that only siblings have costs less in their deltas.
	promoteAt = 6
	// The first names and parts become symbols at once, so that a kind with few families is quick to read too.
	firstNames, firstPartBytes = 96, 2 << 10

	maxSymbols      = 2048
	maxSymbolLength = 80
	maxCandidates   = 2048

	// Parts of field sets, which a read needs as JSON, are symbols too, within these sizes.
	minPart, maxPart = 16, 1024
	maxPartBytes     = 32 << 10

	// A full table is replaced if, over this many objects, it has served far fewer
	// strings than it used to.
	window = 4096
)

var seed = maphash.MakeSeed()

// Vocabulary learns the symbols of one kind as it encodes. Its zero value is ready,
// and it is safe for concurrent use.
type Vocabulary struct {
	mu         sync.Mutex
	table      *Symbols
	symbols    symbolList  // the table's
	numbers    []uint16    // plus one, by the symbol's ID, in a hash table with open addressing
	candidates []candidate // by hash; a new string wears down the one with its index
	partBytes  int

	family         uint8 // of the object that is being encoded
	isSibling      bool  // of the one before, and so has little to teach
	objects        int   // in this window
	hits, bestHits int   // in this window, and in the table's best
}

type candidate struct {
	hash             uint16
	family, families uint8
}

// Append appends the compact form of JSON text, and returns the table that reads it.
// Objects of one family are expected to be alike.
func (v *Vocabulary) Append(dst, text []byte, family uint64) ([]byte, *Symbols) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.objects++; v.objects == window {
		if len(v.symbols.texts) == maxSymbols && v.hits < v.bestHits*3/4 {
			v.table = nil
		}
		v.objects, v.hits, v.bestHits = 0, 0, max(v.bestHits, v.hits)
	}
	if v.table == nil {
		v.table, v.symbols, v.bestHits, v.partBytes = new(Symbols), symbolList{}, 0, 0
		v.numbers, v.candidates = make([]uint16, 256), make([]candidate, maxCandidates)
	}
	v.family, v.isSibling = uint8(family), v.family == uint8(family)
	return appendDocument(dst, text, v), v.table
}

func (v *Vocabulary) symbol(text []byte, isName bool) (number uint16, known bool) {
	if v == nil || len(text) == 0 || len(text) > maxSymbolLength {
		return 0, false
	}
	return v.learn(text, true, isName && len(v.symbols.texts) < firstNames)
}

// part is symbol for the JSON of an object. Its quotes tell it from any other symbol.
func (v *Vocabulary) part(text []byte) (number uint16, known bool) {
	if len(text) < minPart || len(text) > maxPart {
		return 0, false
	}
	before := len(v.symbols.texts)
	if number, known = v.learn(text, v.partBytes < maxPartBytes, v.partBytes < firstPartBytes); len(v.symbols.texts) > before {
		v.partBytes += len(text)
	}
	return number, known
}

func (v *Vocabulary) learn(text []byte, hasRoom, atOnce bool) (number uint16, known bool) {
	id := idOf(text)
	hasRoom = hasRoom && len(v.symbols.texts) < maxSymbols
	switch cell := *v.cell(id); {
	case cell != 0:
		v.hits++
		return cell - 1, v.symbols.texts[cell-1] == string(text)
	case atOnce && hasRoom:
		return v.add(string(text)), true
	case v.isSibling:
		return 0, false
	}
	switch c, hash := &v.candidates[id%maxCandidates], uint16(id>>32); {
	case c.hash != hash && c.families > 1:
		c.families--
	case c.hash != hash:
		*c = candidate{hash: hash, family: v.family, families: 1}
	case c.family == v.family:
	case c.families+1 < promoteAt:
		c.family, c.families = v.family, c.families+1
	case hasRoom:
		*c = candidate{}
		return v.add(string(text)), true
	}
	return 0, false
}

// cell returns the one of numbers that has the symbol, or else the empty one that would.
func (v *Vocabulary) cell(id SymbolID) *uint16 {
	for i := int(id); ; i++ {
		if c := &v.numbers[i&(len(v.numbers)-1)]; *c == 0 || v.symbols.ids[*c-1] == id {
			return c
		}
	}
}

// add returns the number of a new symbol. Readers of the shorter list never look at it.
func (v *Vocabulary) add(text string) uint16 {
	v.symbols = symbolList{append(v.symbols.texts, text), append(v.symbols.ids, IDOf(text))}
	v.table.current.Store(new(v.symbols))
	first := len(v.symbols.ids) - 1
	if 2*len(v.symbols.ids) > len(v.numbers) {
		v.numbers, first = make([]uint16, 2*len(v.numbers)), 0
	}
	for number := first; number < len(v.symbols.ids); number++ {
		*v.cell(v.symbols.ids[number]) = uint16(number + 1)
	}
	return uint16(len(v.symbols.ids) - 1)
}
