package store

import "slices"

// termIndex finds the rows that have a term. Its postings say which blocks have such rows, and each
// block's entries say which of its rows they are. Neighbours by key are mostly siblings, with the
// same labels and owner, so one entry serves many of them.
//
// The methods that change it take the table's positions, by which postings are ordered.
type termIndex struct {
	entries  [][]entry // by block, and then sorted by term
	postings postings  // one for each entry
}

// entry is the rows of a block that have a term. There is at least one.
type entry struct {
	term term
	rows rowMask
}

func (x *termIndex) entriesOf(b blockID) []entry {
	if int(b) >= len(x.entries) {
		return nil
	}
	return x.entries[b]
}

// cover makes room for a block.
func (x *termIndex) cover(b blockID) {
	for int(b) >= len(x.entries) {
		x.entries = append(x.entries, nil)
	}
}

// between returns the rows of a block that have a term from first to last.
func (x *termIndex) between(b blockID, first, last term) (rows rowMask) {
	entries := x.entriesOf(b)
	i, _ := slices.BinarySearchFunc(entries, first, func(e entry, t term) int { return e.term.compare(t) })
	for ; i < len(entries) && !last.less(entries[i].term); i++ {
		rows |= entries[i].rows
	}
	return rows
}

// get returns the terms of a row.
func (x *termIndex) get(at row) (terms []term) {
	for _, e := range x.entriesOf(at.block()) {
		if e.rows&at.mask() != 0 {
			terms = append(terms, e.term)
		}
	}
	return terms
}

// set gives a row just these terms, which must be a sorted set. It overwrites them.
func (x *termIndex) set(at row, terms []term, positions []position) {
	b, mask := at.block(), at.mask()
	x.cover(b)
	// One pass over both mends the entries that are there, and leaves the terms that need one.
	kept, missing := x.entries[b][:0], terms[:0]
	for _, e := range x.entries[b] {
		for len(terms) > 0 && terms[0].less(e.term) {
			missing, terms = append(missing, terms[0]), terms[1:]
		}
		if e.rows &^= mask; len(terms) > 0 && terms[0] == e.term {
			e.rows, terms = e.rows|mask, terms[1:]
		}
		if e.rows != 0 {
			kept = append(kept, e)
		} else {
			x.postings.remove(e.term, b, positions)
		}
	}
	missing = append(missing, terms...)

	// Those are merged in from the back, so that no entry moves twice.
	entries, rest := resize(kept, len(kept)+len(missing)), len(kept)
	for i, t := range slices.Backward(missing) {
		for ; rest > 0 && t.less(entries[rest-1].term); rest-- {
			entries[rest+i] = entries[rest-1]
		}
		entries[rest+i] = entry{t, mask}
		x.postings.add(t, b, positions)
	}
	x.entries[b] = entries
}

// split follows some rows of a block to the same places in a new one.
func (x *termIndex) split(from, to blockID, moved rowMask, positions []position) {
	x.cover(max(from, to))
	var left, right []entry
	for _, e := range x.entries[from] {
		if e.rows&^moved != 0 {
			left = append(left, entry{e.term, e.rows &^ moved})
		} else {
			x.postings.remove(e.term, from, positions)
		}
		if e.rows&moved != 0 {
			right = append(right, entry{e.term, e.rows & moved})
			x.postings.add(e.term, to, positions)
		}
	}
	x.entries[from], x.entries[to] = slices.Clone(left), slices.Clone(right)
}

// resize gives s a length, and keeps the elements that fit. It leaves far less room than append
// does, and gives memory back, since the indexes are made of such slices.
func resize[T any](s []T, length int) []T {
	switch {
	case length == 0:
		return nil
	case length <= cap(s) && cap(s) <= 2*length+2:
		return s[:length]
	}
	resized := slices.Grow([]T(nil), length+length/16)[:length]
	copy(resized, s)
	return resized
}
