package store

import (
	"bytes"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/selectors"
)

// Query selects the objects that meet all its conditions.
type Query struct {
	Namespace string // empty for all
	Name      string // empty for any
	Labels    labels.Requirements
	Fields    []FieldMatch

	// After leaves out the keys up to it, if it has a name. Limit is the most matches to return, if positive.
	After types.NamespacedName
	Limit int
}

// FieldMatch selects the objects for which an index has the value.
type FieldMatch struct {
	Index *Index
	Value string
}

// Select returns the matching records, in the order of their keys. Those that might match, had an
// index been able to read them, come as unsure, as far as the search got.
//
// It looks only at the blocks that have every term that the query requires, and stops at the
// limit. So its cost follows the narrowest condition, and not the size of the store.
func (s *Store) Select(q Query) (matches, unsure []*Record) {
	// A reader never waits for a writer's index functions. Without the index, it looks at each name.
	if q.Name != "" && q.Namespace == "" && s.needsNames() && s.writing.TryLock() {
		s.addIndex(byName)
		s.writing.Unlock()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.selectRecords(q)
}

func (s *Store) needsNames() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.table.field(byName) != nil || s.table.len() <= blockSize {
		return false
	}
	_, single := s.table.singleNamespace()
	return !single
}

// singleNamespace returns the namespace of all objects, if they have one. The table must not be empty.
func (t *table) singleNamespace() (namespace string, ok bool) {
	first, last := t.sequence[0], t.sequence[len(t.sequence)-1]
	namespace, offsets := t.records[first.row(t.blocks[first].order[0])].Key().Namespace, t.blocks[last].sorted()
	return namespace, t.records[last.row(offsets[len(offsets)-1])].Key().Namespace == namespace
}

func (t *table) selectRecords(q Query) (matches, unsure []*Record) {
	if q.Namespace == "" && q.Name == "" && len(q.Labels)+len(q.Fields) == 0 && q.Limit <= 0 {
		matches = make([]*Record, 0, t.len())
	}
	for b, rows := range t.search(q) {
		var unknown rowMask
		for _, match := range q.Fields {
			unknown |= rows & t.field(match.Index).between(b, unknownValue, unknownValue)
		}
		matches, unsure = t.appendRecords(matches, b, rows&^unknown), t.appendRecords(unsure, b, unknown)
		if q.Limit > 0 && len(matches) >= q.Limit {
			return matches[:q.Limit], unsure
		}
	}
	return matches, unsure
}

// appendRecords appends some records of a block, in the order of their keys.
func (t *table) appendRecords(records []*Record, b blockID, rows rowMask) []*Record {
	records = slices.Grow(records, rows.len())
	for rank := 0; rows != 0; rank++ {
		if at := b.row(t.blocks[b].order[rank]); rows&at.mask() != 0 {
			records, rows = append(records, t.records[at]), rows&^at.mask()
		}
	}
	return records
}

// search yields each block that it looks at, with the rows there that meet q or might.
func (t *table) search(q Query) iter.Seq2[blockID, rowMask] {
	return func(yield func(blockID, rowMask) bool) {
		if t.len() == 0 {
			return
		}
		conditions, ok := t.conditions(q)
		if !ok {
			return
		}
		first, firstRows, end := t.bounds(q)
		for p := first; p < end; p++ {
			if p = t.seek(conditions, p); p >= end {
				return
			}
			b := t.sequence[p]
			rows := t.blocks[b].used
			if p == first {
				rows &= firstRows
			}
			for i := 0; i < len(conditions) && rows != 0; i++ {
				rows &= conditions[i].rows(b, p)
			}
			if q.Name != "" {
				rows = t.named(b, rows, q.Name)
			}
			if !yield(b, rows) {
				return
			}
		}
	}
}

// bounds returns the blocks in which a query's keys can lie, and which rows of the first.
func (t *table) bounds(q Query) (first position, rows rowMask, end position) {
	key, known := types.NamespacedName{Namespace: q.Namespace, Name: q.Name}, q.Namespace != ""
	if q.Name != "" && !known {
		key.Namespace, known = t.singleNamespace()
	}
	if q.Name != "" && known {
		at, found := t.keys.find(key, t.records)
		if !found || q.After.Name != "" && selectors.CompareKeys(key, q.After) <= 0 {
			return 0, 0, 0
		}
		return t.positions[at.block()], at.mask(), t.positions[at.block()] + 1
	}
	if q.After.Name == "" {
		return 0, allRows, position(len(t.sequence))
	}
	first, rank := t.locate(q.After)
	return first, ^maskOf(t.blocks[t.sequence[first]].order[:rank]), position(len(t.sequence))
}

// named returns those of a block's rows that have a name.
func (t *table) named(b blockID, rows rowMask, name string) rowMask {
	for rest := rows; rest != 0; rest &= rest - 1 {
		at := b.row(rest.first())
		if _, own, _ := bytes.Cut(t.records[at].appendKey(make([]byte, 0, keySize)), []byte("/")); string(own) != name {
			rows &^= at.mask()
		}
	}
	return rows
}
