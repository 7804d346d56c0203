package shrink

import "testing"

func TestMapIsRebuiltAsItEmptiesAndKeepsItsEntries(t *testing.T) {
	const n = 100_000
	var m Map[int, int]
	for i := range n {
		m.Set(i, i+1)
	}
	for i := 10; i < n; i++ {
		m.Delete(i)
	}
	if m.Len() != 10 || m.peak > smallMap {
		t.Errorf("%d entries are left in a map that has held %d", m.Len(), m.peak)
	}
	for i := range 10 {
		if got := m.Get(i); got != i+1 {
			t.Errorf("key %d has %d", i, got)
		}
	}
}
