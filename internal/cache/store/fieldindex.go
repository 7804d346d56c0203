package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// Decoder gives indexes their objects. Indexes with the same Decoder share one
// decoding of each record.
type Decoder interface {
	Decode(*Record) (runtime.Object, error)
}

// Index finds objects by values that a function takes from them.
type Index struct {
	Decoder Decoder
	// Values fails for an object whose values can't be known.
	Values func(runtime.Object) ([]string, error)
}

// byName is the index of the objects' names. Few programs need it, so a store adds it at its first use.
var byName = new(Index)

// unknownValue is the term of an object that might have any value.
var unknownValue term

type fieldIndex struct {
	*Index
	termIndex
}

// extract returns the terms of a record in each index, which are none for nil.
func extract(indexes []*fieldIndex, r *Record) [][]term {
	all := make([][]term, len(indexes))
	if r == nil {
		return all
	}
	var decoder Decoder
	var obj runtime.Object
	var decodeErr error
	for i, index := range indexes {
		if index.Index == byName {
			all[i] = []term{asValue.term(r.Key().Name)}
			continue
		}
		if index.Decoder != decoder {
			decoder = index.Decoder
			obj, decodeErr = decoder.Decode(r)
		}
		if decodeErr != nil {
			all[i] = []term{unknownValue}
		} else {
			all[i] = index.termsOf(obj)
		}
	}
	return all
}

func (index *Index) termsOf(obj runtime.Object) []term {
	values, err := index.Values(obj)
	if err != nil {
		return []term{unknownValue}
	}
	terms := make([]term, len(values))
	for i, value := range values {
		terms[i] = asValue.term(value)
	}
	return asSet(terms)
}

// field returns what the table has for an index, or nil.
func (t *table) field(index *Index) *fieldIndex {
	for _, f := range t.fields {
		if f.Index == index {
			return f
		}
	}
	return nil
}

// indexed returns empty indexes, filled with the table's records.
func (t *table) indexed(indexes ...*fieldIndex) []*fieldIndex {
	if len(indexes) > 0 {
		for at, r := range t.all() {
			for i, terms := range extract(indexes, r) {
				indexes[i].set(at, terms, t.positions)
			}
		}
	}
	return indexes
}

// AddIndex indexes the objects that are there, and all later ones, unless the store has that index.
func (s *Store) AddIndex(index *Index) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.addIndex(index)
}

func (s *Store) addIndex(index *Index) {
	if s.table.field(index) != nil {
		return
	}
	added := s.table.indexed(&fieldIndex{Index: index})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.fields = append(s.table.fields, added...)
}

// RemoveIndex drops an index.
func (s *Store) RemoveIndex(index *Index) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.fields = slices.DeleteFunc(s.table.fields, func(f *fieldIndex) bool { return f.Index == index })
}

// Examples returns records that between them have all the values of an index, and at most one for each.
func (s *Store) Examples(index *Index) (records []*Record) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	f := s.table.field(index)
	if f == nil {
		return nil
	}
	seen := map[term]bool{unknownValue: true}
	for _, b := range s.table.sequence {
		var examples rowMask
		for _, e := range f.entriesOf(b) {
			if !seen[e.term] && e.rows&examples == 0 {
				examples |= 1 << e.rows.first()
			}
			seen[e.term] = true
		}
		records = s.table.appendRecords(records, b, examples)
	}
	return records
}
