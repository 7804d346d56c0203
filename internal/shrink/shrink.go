// Package shrink has maps that give memory back. Go's own keeps the space of
// the most entries that it ever held.
package shrink

import (
	"iter"
	"maps"
)

const (
	// smallMap is the peak size up to which a map isn't worth rebuilding.
	smallMap = 256
	// slack is how many times its size a map's peak may be.
	slack = 8
)

// Map is a map whose memory follows its current size. The zero value is empty.
// It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	items map[K]V
	peak  int // the most entries that items has held
}

// Get returns the value of key, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.items[key] }

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.items) }

// Values yields the values in no order. The map must not change meanwhile.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.items) }

// Set stores value under key.
func (m *Map[K, V]) Set(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
	m.peak = max(m.peak, len(m.items))
}

// Delete removes key, in amortized constant time.
func (m *Map[K, V]) Delete(key K) {
	delete(m.items, key)
	if m.peak > smallMap && len(m.items)*slack < m.peak {
		smaller := make(map[K]V, len(m.items))
		maps.Copy(smaller, m.items)
		m.items, m.peak = smaller, len(smaller)
	}
}

// Keys yields the keys, in no order.
func (m *Map[K, V]) Keys() iter.Seq[K] { return maps.Keys(m.items) }
