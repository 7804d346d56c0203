package store

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// slot is an object's place in the table. Indexes hold slots, which take half the
// room of pointers, cost the garbage collector nothing, and outlast updates.
type slot uint32

// posting is a sorted set of slots.
type posting []slot

func (p posting) has(s slot) bool {
	_, found := slices.BinarySearch(p, s)
	return found
}

func (p posting) with(s slot) posting {
	i, found := slices.BinarySearch(p, s)
	if found {
		return p
	}
	if len(p) == cap(p) {
		// Doubling would leave a quarter of the indexes empty.
		p = append(slices.Grow(posting(nil), len(p)+1+len(p)/8), p...)
	}
	return slices.Insert(p, i, s)
}

func (p posting) without(s slot) posting {
	if i, found := slices.BinarySearch(p, s); found {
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
	records []*Record // by slot; nil where the slot is in free
	free    []slot
	names   names

	// No map or posting in the indexes is empty.
	namespaces postings
	labels     map[string]postings // by key, then by value
	fields     []*fieldIndex

	lastLabels []string // of the record before; siblings come in a row
}

// postings is an index by one string.
type postings map[string]posting

func (p postings) add(value string, s slot) { p[value] = p[value].with(s) }

func (p postings) remove(value string, s slot) {
	if p[value] = p[value].without(s); len(p[value]) == 0 {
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
	if s, ok := t.names.find(key, t.records); ok {
		return t.records[s]
	}
	return nil
}

// in yields the records of a namespace, or of all if it is empty.
func (t *table) in(namespace string) iter.Seq2[slot, *Record] {
	return func(yield func(slot, *Record) bool) {
		if namespace != "" {
			for _, s := range t.namespaces[namespace] {
				if !yield(s, t.records[s]) {
					return
				}
			}
			return
		}
		for s, r := range t.records {
			if r != nil && !yield(slot(s), r) {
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
	s, exists := t.names.find(e.key, t.records)
	switch {
	case e.record != nil && !exists:
		s = t.insert(e.record)
	case e.record == nil && exists:
		t.names.remove(e.key, t.records)
		t.namespaces.remove(e.key.Namespace, s)
		t.free = append(t.free, s)
	case !exists:
		return
	}
	t.records[s] = e.record

	for pair := range slices.Chunk(e.oldLabels, 2) {
		if values := t.labels[pair[0]]; values != nil {
			if values.remove(pair[1], s); len(values) == 0 {
				delete(t.labels, pair[0])
			}
		}
	}
	for pair := range slices.Chunk(e.newLabels, 2) {
		if t.labels[pair[0]] == nil {
			t.labels[pair[0]] = postings{}
		}
		t.labels[pair[0]].add(pair[1], s)
	}
	for i, index := range t.fields {
		if e.record == nil {
			index.set(s, fieldValues{})
		} else {
			index.set(s, e.fields[i])
		}
	}
}

func (t *table) insert(r *Record) slot {
	s := slot(len(t.records))
	if last := len(t.free) - 1; last >= 0 {
		s, t.free = t.free[last], t.free[:last]
		t.records[s] = r
	} else {
		t.records = append(t.records, r)
	}
	t.names.add(s, t.records)
	t.namespaces.add(r.Key().Namespace, s)
	return s
}
