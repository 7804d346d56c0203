package store

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// row is an object's place in the table. Indexes hold rows, which take half the
// room of pointers, cost the garbage collector nothing, and outlast updates.
type row uint32

// posting is a sorted set of rows.
type posting []row

func (p posting) has(at row) bool {
	_, found := slices.BinarySearch(p, at)
	return found
}

func (p posting) with(at row) posting {
	i, found := slices.BinarySearch(p, at)
	if found {
		return p
	}
	if len(p) == cap(p) {
		// Doubling would leave a quarter of the indexes empty.
		p = append(slices.Grow(posting(nil), len(p)+1+len(p)/8), p...)
	}
	return slices.Insert(p, i, at)
}

func (p posting) without(at row) posting {
	if i, found := slices.BinarySearch(p, at); found {
		p = slices.Delete(p, i, i+1)
	}
	if len(p) < cap(p)/4 {
		return slices.Clone(p)
	}
	return p
}

// table is a set of records with its indexes. It does no locking, and only its one
// writer may call prepare.
type table struct {
	records []*Record // by row; nil where the row is in free
	free    []row
	keys    keyIndex

	// No map or posting in the indexes is empty.
	namespaces postings
	labels     map[string]postings // by key, then by value
	fields     []*fieldIndex

	lastLabels []string // of the record before; siblings come in a row
}

// postings is an index by one string.
type postings map[string]posting

func (p postings) add(value string, at row) { p[value] = p[value].with(at) }

func (p postings) remove(value string, at row) {
	if p[value] = p[value].without(at); len(p[value]) == 0 {
		delete(p, value)
	}
}

// edit is a change to one key, with all that the indexes need worked out, so that
// applying it is quick and runs no code of the user's.
type edit struct {
	key    types.NamespacedName
	record *Record // nil removes the object

	// Labels are alternating keys and values. Both are nil if the labels stay.
	oldLabels, newLabels []string
	// fields has one element for each field index.
	fields []fieldValues
}

func newTable(size int) table {
	return table{records: make([]*Record, 0, size), namespaces: postings{}, labels: map[string]postings{}}
}

func (t *table) len() int { return len(t.records) - len(t.free) }

func (t *table) get(key types.NamespacedName) *Record {
	if at, ok := t.keys.find(key, t.records); ok {
		return t.records[at]
	}
	return nil
}

// in yields the records of a namespace, or of all if it is empty.
func (t *table) in(namespace string) iter.Seq2[row, *Record] {
	return func(yield func(row, *Record) bool) {
		if namespace != "" {
			for _, at := range t.namespaces[namespace] {
				if !yield(at, t.records[at]) {
					return
				}
			}
			return
		}
		for at, r := range t.records {
			if r != nil && !yield(row(at), r) {
				return
			}
		}
	}
}

// prepare works out an edit. It is valid until the key or the set of indexes changes.
func (t *table) prepare(key types.NamespacedName, record *Record) edit {
	e := edit{key: key, record: record}
	if before, after := t.labelsOf(t.get(key)), t.labelsOf(record); !slices.Equal(before, after) {
		e.oldLabels, e.newLabels = before, after
	}
	if record != nil {
		e.fields = extract(t.fields, record)
	}
	return e
}

func (t *table) labelsOf(r *Record) []string {
	if r == nil {
		return nil
	}
	r.Scan(func(meta *raw.Meta) {
		same := len(t.lastLabels) == 2*len(meta.Labels)
		for i := 0; same && i < len(meta.Labels); i++ {
			same = t.lastLabels[2*i] == string(meta.Labels[i].Key) && t.lastLabels[2*i+1] == string(meta.Labels[i].Value)
		}
		if same {
			return
		}
		t.lastLabels = make([]string, 0, 2*len(meta.Labels))
		for _, label := range meta.Labels {
			t.lastLabels = append(t.lastLabels, string(label.Key), string(label.Value))
		}
	})
	return t.lastLabels
}

func (t *table) apply(e edit) {
	at, exists := t.keys.find(e.key, t.records)
	switch {
	case e.record != nil && !exists:
		at = t.insert(e.record)
	case e.record == nil && exists:
		t.keys.remove(e.key, t.records)
		t.namespaces.remove(e.key.Namespace, at)
		t.free = append(t.free, at)
	case !exists:
		return
	}
	t.records[at] = e.record

	for pair := range slices.Chunk(e.oldLabels, 2) {
		if values := t.labels[pair[0]]; values != nil {
			if values.remove(pair[1], at); len(values) == 0 {
				delete(t.labels, pair[0])
			}
		}
	}
	for pair := range slices.Chunk(e.newLabels, 2) {
		if t.labels[pair[0]] == nil {
			t.labels[pair[0]] = postings{}
		}
		t.labels[pair[0]].add(pair[1], at)
	}
	for i, index := range t.fields {
		if e.record == nil {
			index.set(at, fieldValues{})
		} else {
			index.set(at, e.fields[i])
		}
	}
}

func (t *table) insert(r *Record) row {
	at := row(len(t.records))
	if last := len(t.free) - 1; last >= 0 {
		at, t.free = t.free[last], t.free[:last]
		t.records[at] = r
	} else {
		t.records = append(t.records, r)
	}
	t.keys.add(at, t.records)
	t.namespaces.add(r.Key().Namespace, at)
	return at
}

// only returns a table of the wanted records, with no free rows. It takes their labels and
// values from the indexes, so it decodes nothing.
func (t *table) only(wanted func(*Record) bool) table {
	var kept posting
	moved := make([]row, len(t.records)) // the new row plus one, or zero
	for at, r := range t.in("") {
		if wanted(r) {
			kept = append(kept, at)
			moved[at] = row(len(kept))
		}
	}
	smaller := newTable(len(kept))
	for _, at := range kept {
		smaller.insert(t.records[at])
	}
	for key, values := range t.labels {
		remaining := postings{}
		for value, rows := range values {
			for _, at := range rows {
				if moved[at] != 0 {
					remaining.add(value, moved[at]-1)
				}
			}
		}
		if len(remaining) > 0 {
			smaller.labels[key] = remaining
		}
	}
	for _, f := range t.fields {
		remaining := newFieldIndex(f.Index)
		for _, at := range kept {
			remaining.set(moved[at]-1, f.get(at))
		}
		smaller.fields = append(smaller.fields, remaining)
	}
	return smaller
}
