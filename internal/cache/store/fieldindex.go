package store

import (
	"slices"
	"strings"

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

type fieldValues struct {
	values  []string
	unknown bool
}

type fieldIndex struct {
	*Index
	byValue map[string]*indexValue
	// byRow remembers each object's values, as Values may not give the same twice.
	byRow [][]*indexValue
	// unknown holds the objects that might have any value.
	unknown posting
}

func newFieldIndex(index *Index) *fieldIndex {
	return &fieldIndex{Index: index, byValue: map[string]*indexValue{}}
}

type indexValue struct {
	value string
	rows  posting
}

func extract(indexes []*fieldIndex, r *Record) []fieldValues {
	all := make([]fieldValues, len(indexes))
	var decoder Decoder
	var obj runtime.Object
	var decodeErr error
	for i, index := range indexes {
		if index.Decoder != decoder {
			decoder = index.Decoder
			obj, decodeErr = decoder.Decode(r)
		}
		err := decodeErr
		if err == nil {
			all[i].values, err = index.Values(obj)
		}
		if err != nil {
			all[i] = fieldValues{unknown: true}
		}
	}
	return all
}

func (f *fieldIndex) get(at row) fieldValues {
	found := fieldValues{unknown: f.unknown.has(at)}
	for _, v := range f.byRow[at] {
		found.values = append(found.values, v.value)
	}
	return found
}

func (f *fieldIndex) set(at row, to fieldValues) {
	if to.unknown {
		f.unknown = f.unknown.with(at)
	} else {
		f.unknown = f.unknown.without(at)
	}
	if missing := int(at) + 1 - len(f.byRow); missing > 0 {
		f.byRow = append(f.byRow, make([][]*indexValue, missing)...)
	}
	if slices.EqualFunc(f.byRow[at], to.values, func(v *indexValue, value string) bool { return v.value == value }) {
		return
	}
	for _, v := range f.byRow[at] {
		if v.rows = v.rows.without(at); len(v.rows) == 0 {
			delete(f.byValue, v.value)
		}
	}
	f.byRow[at] = nil
	for _, value := range to.values {
		v := f.byValue[value]
		if v == nil {
			// A decoded string may share its memory with others.
			v = &indexValue{value: strings.Clone(value)}
			f.byValue[v.value] = v
		}
		v.rows = v.rows.with(at)
		f.byRow[at] = append(f.byRow[at], v)
	}
}

// AddIndex indexes the objects that are there, and all later ones.
func (s *Store) AddIndex(index *Index) {
	s.writing.Lock()
	defer s.writing.Unlock()
	f := newFieldIndex(index)
	for at, r := range s.table.in("") {
		f.set(at, extract([]*fieldIndex{f}, r)[0])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.fields = append(s.table.fields, f)
}

// RemoveIndex drops an index.
func (s *Store) RemoveIndex(index *Index) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.fields = slices.DeleteFunc(s.table.fields, func(f *fieldIndex) bool { return f.Index == index })
}
