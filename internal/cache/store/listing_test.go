package store

import (
	"fmt"
	"testing"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

func TestARelistReplacesJustTheRecordsThatReadDifferently(t *testing.T) {
	s := New(Options{Compressor: &compress.Compressor{}})
	list := func(unit string) (*Record, []Change) {
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"a","uid":"1","resourceVersion":"5"},"unit":%q}`, unit)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		listing := s.BeginListing(false)
		listing.Add(item)
		changes := listing.Replace(6)
		record := s.Get(keyOf(item))
		if !record.holds(item.Object.Data) {
			t.Errorf("the store doesn't hold %s", item.Object.Data)
		}
		return record, changes
	}
	first, _ := list("bar")
	if same, changes := list("bar"); same != first || len(changes) > 0 {
		t.Errorf("the same content was stored again, or gave %d changes", len(changes))
	}
	if other, changes := list("psi"); other == first || len(changes) != 1 {
		t.Errorf("other content was not stored, or gave %d changes", len(changes))
	}
}
