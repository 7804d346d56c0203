package store

import (
	"iter"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// table is a set of records in the order of their keys, with its indexes. It does no locking.
// Its zero value is empty.
type table struct {
	records []*Record // by row; nil where that is unused
	keys    keyIndex

	// Each block is either in sequence, or empty and in free.
	blocks    []block    // by blockID
	positions []position // by blockID
	sequence  []blockID  // by position
	free      []blockID

	metadata termIndex // of namespaces and labels
	fields   []*fieldIndex
}

// edit is a change to one key, with all that the indexes need worked out, so that
// applying it is quick and runs no code of the user's. It can be applied once.
type edit struct {
	key    types.NamespacedName
	record *Record // nil removes the object

	metadata []term
	fields   [][]term // by field index
}

func (t *table) len() int { return t.keys.used }

func (t *table) get(key types.NamespacedName) *Record {
	if at, ok := t.keys.find(key, t.records); ok {
		return t.records[at]
	}
	return nil
}

// all yields the records in the order of their keys.
func (t *table) all() iter.Seq2[row, *Record] {
	return func(yield func(row, *Record) bool) {
		for _, b := range t.sequence {
			for _, offset := range t.blocks[b].sorted() {
				if at := b.row(offset); !yield(at, t.records[at]) {
					return
				}
			}
		}
	}
}

// prepare works out an edit, which is valid until the set of indexes changes. item is what the
// record was made of, or nil.
func (t *table) prepare(key types.NamespacedName, record *Record, item *raw.Item) edit {
	return edit{key, record, metadataTerms(record, item), extract(t.fields, record)}
}

func (t *table) apply(e edit) {
	at, exists := t.keys.find(e.key, t.records)
	switch {
	case !exists && e.record == nil:
		return
	case !exists:
		at = t.takeRow(e.key, e.record)
		t.keys.add(at, t.records)
	}
	t.metadata.set(at, e.metadata, t.positions)
	for i, f := range t.fields {
		f.set(at, e.fields[i], t.positions)
	}
	if e.record != nil {
		t.records[at] = e.record
	} else {
		t.keys.remove(e.key, t.records)
		t.freeRow(at)
	}
}

// sparse reports whether so many rows are unused that the table should be built again.
func (t *table) sparse() bool { return len(t.records) > 4*(t.len()+blockSize) }

// only returns a table of the wanted records, with no unused rows. It takes their terms from
// the indexes, so it decodes nothing.
func (t *table) only(wanted func(*Record) bool) (smaller table) {
	for _, f := range t.fields {
		smaller.fields = append(smaller.fields, &fieldIndex{Index: f.Index})
	}
	fields := make([][]term, len(t.fields))
	for at, r := range t.all() {
		if wanted(r) {
			for i, f := range t.fields {
				fields[i] = f.get(at)
			}
			smaller.apply(edit{r.Key(), r, t.metadata.get(at), fields})
		}
	}
	return smaller
}
