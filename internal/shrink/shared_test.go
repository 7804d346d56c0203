package shrink

import (
	"runtime"
	"testing"
	"time"
)

func TestASharedValueLastsOnlyWhileItIsHeld(t *testing.T) {
	var s Shared[int, string]
	get := func(key int, value string) *string { return s.Get(key, func() *string { return &value }) }
	held := get(0, "first")
	for key := 1; key < 1000; key++ {
		get(key, "dropped")
	}
	entries := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.values.Len()
	}
	for deadline := time.Now().Add(time.Minute); entries() > 1; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("%d entries are left", entries())
		}
	}
	if got := get(0, "second"); got != held {
		t.Errorf("the key that is held has got the value %q", *got)
	}
	if got := get(1, "second"); *got != "second" {
		t.Errorf("a key that was dropped has the value %q", *got)
	}
}

func TestOfTwoValuesThatAreMadeAtOnceBothCallersGetTheFirst(t *testing.T) {
	var s Shared[int, string]
	var quick *string
	slow := s.Get(0, func() *string {
		quick = s.Get(0, func() *string { return new("quick") })
		return new("slow")
	})
	if slow != quick {
		t.Errorf("one got %q, and the other %q", *slow, *quick)
	}
}
