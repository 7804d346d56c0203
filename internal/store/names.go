package store

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/types"
)

// names finds the slot of a key. It is a hash table with linear probing that takes its
// keys from the records, and so needs about 7 bytes for each where a map needs 60.
type names struct {
	cells []slot // a slot plus one, or zero; the length is a power of two
	used  int
}

func (n *names) home(key types.NamespacedName) int {
	return int(maphash.Comparable(seed, key) & uint64(len(n.cells)-1))
}

// cell returns the cell that holds key, or the empty one where it would go.
func (n *names) cell(key types.NamespacedName, records []*Record) int {
	i := n.home(key)
	for n.cells[i] != 0 && records[n.cells[i]-1].Key() != key {
		i = (i + 1) & (len(n.cells) - 1)
	}
	return i
}

func (n *names) find(key types.NamespacedName, records []*Record) (s slot, found bool) {
	if n.used == 0 {
		return 0, false
	}
	s = n.cells[n.cell(key, records)]
	return s - 1, s != 0
}

// add enters the record in a slot, whose key must be new.
func (n *names) add(s slot, records []*Record) {
	if n.used++; 8*n.used > 5*len(n.cells) {
		old := n.cells
		n.cells = make([]slot, max(8, 2*len(old)))
		for _, cell := range old {
			if cell != 0 {
				n.place(cell, records)
			}
		}
	}
	n.place(s+1, records)
}

func (n *names) place(cell slot, records []*Record) {
	i := n.home(records[cell-1].Key())
	for n.cells[i] != 0 {
		i = (i + 1) & (len(n.cells) - 1)
	}
	n.cells[i] = cell
}

// remove drops a key that is there, and whose record is still in its slot.
func (n *names) remove(key types.NamespacedName, records []*Record) {
	i := n.cell(key, records)
	n.cells[i] = 0
	n.used--
	// The keys behind the gap could no longer be reached.
	for i = (i + 1) & (len(n.cells) - 1); n.cells[i] != 0; i = (i + 1) & (len(n.cells) - 1) {
		cell := n.cells[i]
		n.cells[i] = 0
		n.place(cell, records)
	}
}
