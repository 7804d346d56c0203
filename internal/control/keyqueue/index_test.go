package keyqueue

import (
	"math/rand/v2"
	"testing"
)

func TestIndexEqualsAMapWhileItGrowsAndShrinks(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var x index[int, struct{}]
	want := map[int]*Entry[int, struct{}]{}
	const keys = 5000
	for _, adding := range []bool{true, false, true, false} {
		for _, key := range rng.Perm(keys) {
			if adding {
				want[key], _ = x.findOrAdd(key, hashOf(key))
			} else {
				x.remove(want[key])
				delete(want, key)
			}
			if probe := rng.IntN(keys); x.find(probe, hashOf(probe)) != want[probe] {
				t.Fatalf("with %d keys, key %d is wrong", len(want), probe)
			}
		}
	}
	if len(x.hashes) > 16*minSlots {
		t.Errorf("the empty index keeps %d slots", len(x.hashes))
	}
}
