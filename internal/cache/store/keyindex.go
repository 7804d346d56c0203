package store

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/types"
)

// names finds the slot of a key. It is a hash table with linear probing that takes its
// keys from the records, and so needs about 7 bytes for each where a map needs 60.
type names struct {
	// A cell is zero, or a slot plus one in the bits of mask and part of the key's hash in
	// the others, so that a search looks at few records. The length is a power of two,
	// and greater than the number of slots.
	cells []uint32
	used  int
}

func hashKey(key types.NamespacedName) uint32 { return uint32(maphash.Comparable(seed, key)) }

func (n *names) mask() uint32 { return uint32(len(n.cells) - 1) }

func (n *names) slot(cell uint32) slot { return slot(cell&n.mask() - 1) }

// search returns the index of the cell that holds key, or of an empty one.
func (n *names) search(key types.NamespacedName, records []*Record) uint32 {
	hash, mask := hashKey(key), n.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		if cell := n.cells[i]; cell == 0 || (cell^hash)&^mask == 0 && records[n.slot(cell)].Key() == key {
			return i
		}
	}
}

func (n *names) find(key types.NamespacedName, records []*Record) (s slot, found bool) {
	if n.used == 0 {
		return 0, false
	}
	cell := n.cells[n.search(key, records)]
	return n.slot(cell), cell != 0
}

// add enters the record in a slot, whose key must be new.
func (n *names) add(s slot, records []*Record) {
	if n.used++; 4*n.used <= 3*len(n.cells) {
		n.place(s, records)
		return
	}
	n.cells = make([]uint32, max(8, 2*len(n.cells)))
	for s, r := range records {
		if r != nil {
			n.place(slot(s), records)
		}
	}
}

func (n *names) place(s slot, records []*Record) {
	hash, mask := hashKey(records[s].Key()), n.mask()
	i := hash & mask
	for n.cells[i] != 0 {
		i = (i + 1) & mask
	}
	n.cells[i] = hash&^mask | uint32(s+1)
}

// remove drops a key that is there, and whose record is still in its slot.
func (n *names) remove(key types.NamespacedName, records []*Record) {
	i := n.search(key, records)
	n.cells[i] = 0
	n.used--
	// The keys behind the gap could no longer be reached.
	for i = (i + 1) & n.mask(); n.cells[i] != 0; i = (i + 1) & n.mask() {
		s := n.slot(n.cells[i])
		n.cells[i] = 0
		n.place(s, records)
	}
}
