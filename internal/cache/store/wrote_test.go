package store

import (
	"testing"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

func TestAResponseThatFollowsItsEventMakesNoRecord(t *testing.T) {
	made := 0
	s := New(Options{Compressor: &compress.Compressor{}, Transform: func(object raw.Object) (raw.Object, *Outcome, Altered) {
		made++
		return object, nil, Nothing
	}})
	listMembers(s, 1)
	item := itemOf(member(0, 2))
	request := s.Begin(Scope(keyOf(item)))
	s.Apply(nil, item, false)
	made = 0
	if s.Wrote(request, item, true); made > 0 || !s.Has(item) || s.Has(itemOf(member(0, 3))) {
		t.Errorf("%d records were made, and reads show version %d", made, s.Get(keyOf(item)).Version())
	}
}
