package track

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestRetainForgetsOnlyIdleKeysThatAreNotKept(t *testing.T) {
	tracker := New[string](nil, nil)
	var ix index[string]
	for _, key := range []string{"kept", "lost", "running"} {
		r := tracker.graph.begin(key)
		if tracker.graph.depend(r, ix.object(types.NamespacedName{Name: "shared"})); key != "running" {
			tracker.graph.finish(r, r.runs, true)
		}
	}
	tracker.Retain(func(key string) bool { return key == "kept" })
	woken := tracker.graph.dependents(nil, ix.all)
	if slices.Sort(woken); !slices.Equal(woken, []string{"kept", "running"}) || tracker.graph.readers.Len() != 2 {
		t.Errorf("%d keys are left, and a change wakes %v", tracker.graph.readers.Len(), woken)
	}
}
