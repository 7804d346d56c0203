package store

import "github.com/vane/vane/internal/encoding/compress"

// recordSize is the size of a Record itself.
const recordSize = 32

// Weigh adds the visible records to the scale. It leaves out the indexes, and the
// decoded objects that stand in for what a transform's bytes can't hold.
func (s *Store) Weigh(scale *compress.Scale) {
	s.mu.RLock()
	records := make([]*Record, 0, s.table.len())
	for _, r := range s.table.in("") {
		records = append(records, r)
	}
	s.mu.RUnlock()
	for _, r := range records {
		scale.Add(r.packed)
	}
	scale.Bytes += len(records) * recordSize
}

// Pins returns the most memory that holding both sides of c can keep alive. It is not
// known if one of them has an Outcome.
func (c Change) Pins() (bytes int, known bool) {
	var sides [2]compress.Packed
	for i, r := range [2]*Record{c.Old, c.New} {
		if r == nil {
			continue
		}
		if r.Outcome() != nil {
			return 0, false
		}
		sides[i] = r.packed
	}
	return 2*recordSize + sides[0].Pins(sides[1]), true
}
