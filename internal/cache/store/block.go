package store

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/types"
)

// This file keeps a table in the order of its keys. The rows form blocks, and each block holds the
// records of one range of keys. A full block is split, as the leaf of a B-tree is.

const blockSize = 64

type (
	// row is an object's place in the table. It outlasts updates, and changes only when its block is split.
	row uint32
	// blockID numbers the blocks as they lie in the table, and position as their keys are ordered.
	blockID  uint32
	position uint32
	// rowMask is a set of the rows of one block.
	rowMask uint64
)

const (
	// nowhere is after all positions.
	nowhere position = math.MaxUint32
	allRows rowMask  = math.MaxUint64
)

func (at row) block() blockID { return blockID(at / blockSize) }
func (at row) offset() uint8  { return uint8(at % blockSize) }
func (at row) mask() rowMask  { return 1 << at.offset() }

func (b blockID) row(offset uint8) row { return row(b)*blockSize + row(offset) }

func (m rowMask) len() int { return bits.OnesCount64(uint64(m)) }

// first returns the lowest offset in the set.
func (m rowMask) first() uint8 { return uint8(bits.TrailingZeros64(uint64(m))) }

func maskOf(offsets []uint8) (m rowMask) {
	for _, offset := range offsets {
		m |= 1 << offset
	}
	return m
}

type block struct {
	used  rowMask
	order [blockSize]uint8
}

// sorted returns the offsets of the used rows, in the order of their keys.
func (b *block) sorted() []uint8 { return b.order[:b.used.len()] }

// CompareKeys orders two records as the server's lists do.
func CompareKeys(a, b *Record) int {
	return bytes.Compare(a.appendKey(make([]byte, 0, keySize)), b.appendKey(make([]byte, 0, keySize)))
}

// locate returns the block in which a key belongs, and how many of that block's keys are up to it.
// The table must not be empty.
func (t *table) locate(key types.NamespacedName) (_ position, rank int) {
	text, scratch := appendKey(make([]byte, 0, keySize), key), make([]byte, 0, keySize)
	follows := func(b blockID, rank int) bool {
		return bytes.Compare(t.records[b.row(t.blocks[b].order[rank])].appendKey(scratch), text) > 0
	}
	// A list comes in order.
	last := position(len(t.sequence) - 1)
	if size := t.blocks[t.sequence[last]].used.len(); !follows(t.sequence[last], size-1) {
		return last, size
	}
	p := position(sort.Search(int(last), func(i int) bool { return follows(t.sequence[i+1], 0) }))
	b := t.sequence[p]
	return p, sort.Search(t.blocks[b].used.len(), func(rank int) bool { return follows(b, rank) })
}

// takeRow gives a record, whose key must be new, a row at its place in the order.
func (t *table) takeRow(key types.NamespacedName, r *Record) row {
	b, rank := t.makeRoom(key)
	into := &t.blocks[b]
	at := b.row((^into.used).first())
	copy(into.order[rank+1:], into.order[rank:])
	into.order[rank] = at.offset()
	into.used |= at.mask()
	t.setRow(at, r)
	return at
}

// makeRoom returns a block with a free row for a new key, and the key's rank there.
func (t *table) makeRoom(key types.NamespacedName) (_ blockID, rank int) {
	if len(t.sequence) == 0 {
		return t.addBlock(0), 0
	}
	p, rank := t.locate(key)
	switch b := t.sequence[p]; {
	case t.blocks[b].used != allRows:
		return b, rank
	case rank == blockSize && int(p) == len(t.sequence)-1:
		return t.addBlock(p + 1), 0 // so that a list leaves its blocks full
	default:
		t.split(p)
		return t.makeRoom(key)
	}
}

func (t *table) setRow(at row, r *Record) {
	for int(at) >= len(t.records) {
		t.records = append(t.records, nil)
	}
	t.records[at] = r
}

// freeRow takes out a record that no index has any more.
func (t *table) freeRow(at row) {
	from := &t.blocks[at.block()]
	rank := slices.Index(from.sorted(), at.offset())
	copy(from.order[rank:], from.order[rank+1:])
	t.records[at] = nil
	if from.used &^= at.mask(); from.used == 0 {
		p := t.positions[at.block()]
		t.sequence, t.free = slices.Delete(t.sequence, int(p), int(p)+1), append(t.free, at.block())
		t.renumber(p)
	}
}

// split moves the later half of a full block into a new one.
func (t *table) split(p position) {
	from, to := t.sequence[p], t.addBlock(p+1)
	later := t.blocks[from].order[blockSize/2:]
	moved := maskOf(later)
	copy(t.blocks[to].order[:], later)
	t.blocks[from].used, t.blocks[to].used = ^moved, moved
	for _, offset := range later {
		t.setRow(to.row(offset), t.records[from.row(offset)])
		t.keys.move(from.row(offset), to.row(offset), t.records)
	}
	t.metadata.split(from, to, moved, t.positions)
	for _, f := range t.fields {
		f.split(from, to, moved, t.positions)
	}
}

func (t *table) addBlock(p position) blockID {
	b := blockID(len(t.blocks))
	if last := len(t.free) - 1; last >= 0 {
		b, t.free = t.free[last], t.free[:last]
	} else {
		t.blocks, t.positions = append(t.blocks, block{}), append(t.positions, p)
	}
	t.sequence = slices.Insert(t.sequence, int(p), b)
	t.renumber(p)
	return b
}

func (t *table) renumber(from position) {
	for i, b := range t.sequence[from:] {
		t.positions[b] = from + position(i)
	}
}
