package compactjson

import (
	"hash/maphash"
	"sync"
)

const (
	// A string becomes a symbol when it has appeared in this many families in a row.
	// One that only siblings have costs less in their deltas.
	promoteAt = 6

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
	numbers    map[string]uint16
	candidates []candidate // by hash; a new string evicts the one with its index
	partBytes  int

	family         uint8 // of the object that is being encoded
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
		if len(v.numbers) == maxSymbols && v.hits < v.bestHits*3/4 {
			v.table = nil
		}
		v.objects, v.hits, v.bestHits = 0, 0, max(v.bestHits, v.hits)
	}
	if v.table == nil {
		v.table, v.numbers, v.candidates, v.bestHits = new(Symbols), map[string]uint16{}, make([]candidate, maxCandidates), 0
		v.partBytes = 0
	}
	v.family = uint8(family)
	return appendDocument(dst, text, v), v.table
}

func (v *Vocabulary) symbol(text []byte) (number uint16, known bool) {
	if v == nil || len(text) == 0 || len(text) > maxSymbolLength {
		return 0, false
	}
	return v.learn(text, true)
}

// part is symbol for the JSON of an object. Its quotes tell it from any other symbol.
func (v *Vocabulary) part(text []byte) (number uint16, known bool) {
	if len(text) < minPart || len(text) > maxPart {
		return 0, false
	}
	before := len(v.numbers)
	if number, known = v.learn(text, v.partBytes < maxPartBytes); len(v.numbers) > before {
		v.partBytes += len(text)
	}
	return number, known
}

func (v *Vocabulary) learn(text []byte, hasRoom bool) (number uint16, known bool) {
	if number, known = v.numbers[string(text)]; known {
		v.hits++
		return number, true
	}
	hash := maphash.Bytes(seed, text)
	switch c := &v.candidates[hash%maxCandidates]; {
	case c.hash != uint16(hash>>48):
		*c = candidate{hash: uint16(hash >> 48), family: v.family, families: 1}
	case c.family == v.family:
	case c.families+1 < promoteAt:
		c.family, c.families = v.family, c.families+1
	case hasRoom && len(v.numbers) < maxSymbols:
		symbol := string(text)
		number = v.table.add(symbol)
		v.numbers[symbol] = number
		return number, true
	}
	return 0, false
}
