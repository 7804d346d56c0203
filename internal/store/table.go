package store

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/wire"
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
	if i, found := slices.BinarySearch(p, s); !found {
		return slices.Insert(p, i, s)
	}
	return p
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

// table is a set of records with its indexes. It does no locking.
type table struct {
	records []*Record // by slot; nil where the slot is in free
	free    []slot
	// namespaces finds an object by namespace and name, and is the namespace index.
	// No map or posting in it or in the other indexes is empty.
	namespaces map[string]map[string]slot
	labels     map[string]*labelIndex
	fields     []*fieldIndex
}

// labelIndex is the index of one label key.
type labelIndex struct {
	all     posting
	byValue map[string]posting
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

func (t *table) len() int { return len(t.records) - len(t.free) }

func (t *table) get(key types.NamespacedName) *Record {
	if s, ok := t.namespaces[key.Namespace][key.Name]; ok {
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
	if old := t.get(key); old == nil || record == nil || old.labels != record.labels {
		e.oldLabels, e.newLabels = labelsOf(old), labelsOf(record)
	}
	if record != nil {
		e.fields = extract(t.fields, record)
	}
	return e
}

func labelsOf(r *Record) (pairs []string) {
	if r == nil || r.labels == 0 {
		return nil
	}
	r.Scan(func(meta *wire.Meta) {
		pairs = make([]string, 0, 2*len(meta.Labels))
		for _, label := range meta.Labels {
			pairs = append(pairs, string(label.Key), string(label.Value))
		}
	})
	return pairs
}

func (t *table) apply(e edit) {
	s, exists := t.namespaces[e.key.Namespace][e.key.Name]
	switch {
	case e.record != nil:
		if !exists {
			s = t.allocate(e.record.Key())
		}
		// The map takes the new record's name, so that the old string is freed.
		t.namespaces[e.key.Namespace][e.record.name] = s
	case exists:
		t.free = append(t.free, s)
		if delete(t.namespaces[e.key.Namespace], e.key.Name); len(t.namespaces[e.key.Namespace]) == 0 {
			delete(t.namespaces, e.key.Namespace)
		}
	default:
		return
	}
	t.records[s] = e.record

	for pair := range slices.Chunk(e.oldLabels, 2) {
		t.unlabel(s, pair[0], pair[1])
	}
	for pair := range slices.Chunk(e.newLabels, 2) {
		t.label(s, pair[0], pair[1])
	}
	for i, index := range t.fields {
		if e.record == nil {
			index.set(s, fieldValues{})
		} else {
			index.set(s, e.fields[i])
		}
	}
}

func (t *table) allocate(key types.NamespacedName) slot {
	if t.namespaces[key.Namespace] == nil {
		t.namespaces[key.Namespace] = map[string]slot{}
	}
	if last := len(t.free) - 1; last >= 0 {
		s := t.free[last]
		t.free = t.free[:last]
		return s
	}
	t.records = append(t.records, nil)
	return slot(len(t.records) - 1)
}

func (t *table) label(s slot, key, value string) {
	index := t.labels[key]
	if index == nil {
		index = &labelIndex{byValue: map[string]posting{}}
		t.labels[key] = index
	}
	index.all = index.all.with(s)
	index.byValue[value] = index.byValue[value].with(s)
}

func (t *table) unlabel(s slot, key, value string) {
	index := t.labels[key]
	if index == nil {
		return
	}
	if rest := index.byValue[value].without(s); len(rest) > 0 {
		index.byValue[value] = rest
	} else {
		delete(index.byValue, value)
	}
	if index.all = index.all.without(s); len(index.all) == 0 {
		delete(t.labels, key)
	}
}
