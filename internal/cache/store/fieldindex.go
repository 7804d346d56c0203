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
	byValue map[string]*term
	// bySlot remembers each object's terms, as Values may not give the same twice.
	bySlot [][]*term
	// unknown holds the objects that might have any value.
	unknown posting
}

func newFieldIndex(index *Index) *fieldIndex {
	return &fieldIndex{Index: index, byValue: map[string]*term{}}
}

type term struct {
	value string
	slots posting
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

func (f *fieldIndex) set(s slot, to fieldValues) {
	if to.unknown {
		f.unknown = f.unknown.with(s)
	} else {
		f.unknown = f.unknown.without(s)
	}
	if missing := int(s) + 1 - len(f.bySlot); missing > 0 {
		f.bySlot = append(f.bySlot, make([][]*term, missing)...)
	}
	if slices.EqualFunc(f.bySlot[s], to.values, func(t *term, value string) bool { return t.value == value }) {
		return
	}
	for _, t := range f.bySlot[s] {
		if t.slots = t.slots.without(s); len(t.slots) == 0 {
			delete(f.byValue, t.value)
		}
	}
	f.bySlot[s] = nil
	for _, value := range to.values {
		t := f.byValue[value]
		if t == nil {
			// A decoded string may share its memory with others.
			t = &term{value: strings.Clone(value)}
			f.byValue[t.value] = t
		}
		t.slots = t.slots.with(s)
		f.bySlot[s] = append(f.bySlot[s], t)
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
