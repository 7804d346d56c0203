package store

import (
	"hash/maphash"
	"iter"

	"k8s.io/apimachinery/pkg/types"
)

// keyIndex finds the row of a key. It is a hash table with linear probing that takes its
// keys from the records, and so needs about 7 bytes for each where a map needs 60.
type keyIndex struct {
	// A cell is zero, or a row plus one in the bits of rowBits and part of the key's hash in
	// the others, so that a search looks at few records. The length is a power of two.
	cells []uint32
	used  int
}

func hashKey(text []byte) uint32 { return uint32(maphash.Bytes(seed, text)) }

func (n *keyIndex) mask() uint32 { return uint32(len(n.cells) - 1) }

// rowBits allows for more rows than cells, since some are unused.
func (n *keyIndex) rowBits() uint32 { return uint32(4*len(n.cells) - 1) }

func (n *keyIndex) row(cell uint32) row { return row(cell&n.rowBits() - 1) }

// search returns the index of the cell that holds key, or of an empty one.
func (n *keyIndex) search(key types.NamespacedName, records []*Record) uint32 {
	hash, mask := hashKey(appendKey(make([]byte, 0, keySize), key)), n.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		if cell := n.cells[i]; cell == 0 || (cell^hash)&^n.rowBits() == 0 && records[n.row(cell)].hasKey(key) {
			return i
		}
	}
}

// candidates yields the rows that may have a key with that hash.
func (n *keyIndex) candidates(hash uint32) iter.Seq[row] {
	return func(yield func(row) bool) {
		for i := hash & n.mask(); n.used > 0 && n.cells[i] != 0; i = (i + 1) & n.mask() {
			if (n.cells[i]^hash)&^n.rowBits() == 0 && !yield(n.row(n.cells[i])) {
				return
			}
		}
	}
}

func (n *keyIndex) find(key types.NamespacedName, records []*Record) (at row, found bool) {
	if n.used == 0 {
		return 0, false
	}
	cell := n.cells[n.search(key, records)]
	return n.row(cell), cell != 0
}

// add enters the record in a row, whose key must be new.
func (n *keyIndex) add(at row, records []*Record) {
	if n.used++; 4*n.used <= 3*len(n.cells) && uint32(at) < n.rowBits() {
		n.place(at, records)
	} else {
		n.grow(records)
	}
}

// move takes a record out of its row, once it is also in another.
func (n *keyIndex) move(from, to row, records []*Record) {
	i := n.search(records[from].Key(), records)
	if records[from] = nil; uint32(to) < n.rowBits() {
		n.cells[i] = n.cells[i]&^n.rowBits() | uint32(to+1)
	} else {
		n.grow(records)
	}
}

func (n *keyIndex) grow(records []*Record) {
	size := max(8, 2*len(n.cells))
	for 4*size <= len(records) {
		size *= 2
	}
	n.cells = make([]uint32, size)
	for at, r := range records {
		if r != nil {
			n.place(row(at), records)
		}
	}
}

func (n *keyIndex) place(at row, records []*Record) {
	hash, mask := hashKey(records[at].appendKey(make([]byte, 0, keySize))), n.mask()
	i := hash & mask
	for n.cells[i] != 0 {
		i = (i + 1) & mask
	}
	n.cells[i] = hash&^n.rowBits() | uint32(at+1)
}

// remove drops a key that is there, and whose record is still in its row.
func (n *keyIndex) remove(key types.NamespacedName, records []*Record) {
	i := n.search(key, records)
	n.cells[i] = 0
	n.used--
	// The keys behind the gap could no longer be reached.
	for i = (i + 1) & n.mask(); n.cells[i] != 0; i = (i + 1) & n.mask() {
		at := n.row(n.cells[i])
		n.cells[i] = 0
		n.place(at, records)
	}
}
