package track

import "slices"

// Retain forgets what the keys have read that are neither running nor accepted by keep.
func (t *Tracker[K]) Retain(keep func(K) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range slices.Collect(t.graph.readers.Values()) {
		if r.running == 0 && !keep(r.key) {
			t.graph.forget(r)
		}
	}
}
