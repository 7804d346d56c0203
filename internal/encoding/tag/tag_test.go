package tag

import (
	"runtime"
	"strings"
	"testing"
)

func TestAValueIsFoundFromCopiesOfItsStringOnly(t *testing.T) {
	var table Table[int]
	first, second := table.Attach("7", 1), table.Attach("7", 2)
	copied := struct{ version string }{first}
	runtime.GC()
	for _, tt := range []struct {
		s    string
		want int
	}{{copied.version, 1}, {second, 2}, {"7", 0}, {strings.Clone(first), 0}, {table.Attach("", 3), 0}} {
		if got := table.Lookup(tt.s); got != tt.want {
			t.Errorf("%q has the value %d, want %d", tt.s, got, tt.want)
		}
	}
	if first != "7" {
		t.Errorf("the tagged string is %q", first)
	}
}

func TestAValueGoesWithItsString(t *testing.T) {
	var table Table[int]
	kept := table.Attach("1", 1)
	for range 1000 {
		table.Attach("2", 2)
	}
	// The test's time limit ends this if entries stay.
	for entries := 1001; entries > 1; {
		runtime.GC()
		for range 1000 {
			// Some of these are where a tagged string was.
			if got := table.Lookup(strings.Repeat("x", ownAllocation-1) + kept); got != 0 {
				t.Fatalf("a new string has the value %d", got)
			}
		}
		table.mu.Lock()
		entries = table.entries.Len()
		table.mu.Unlock()
	}
	if table.Lookup(kept) != 1 {
		t.Error("the value of a live string is gone")
	}
}

func BenchmarkAttach(b *testing.B) {
	var table Table[int]
	b.ReportAllocs()
	for b.Loop() {
		table.Attach("0b5c1f0e-6f1d-4c59-9d0b-3a4f7c2e8a11", 1)
	}
}
