package informer

import (
	"math/rand/v2"
	"testing"
)

func TestAFifoKeepsItsOrderAndLittleSpareRoom(t *testing.T) {
	var f fifo[int]
	r := rand.New(rand.NewPCG(1, 2))
	pushed, popped := 0, 0
	for range 2000 {
		for range r.IntN(1 << r.IntN(12)) {
			f.push(pushed)
			pushed++
		}
		for range min(f.len, r.IntN(1<<r.IntN(13))) {
			if item := f.pop(); item != popped {
				t.Fatalf("got %d, want %d", item, popped)
			}
			popped++
		}
		room := 0
		for c := f.first; c != nil; c = c.later {
			room += cap(c.items)
		}
		if f.len != pushed-popped || room > f.len+2*maxChunk || f.len == 0 && room > idleRoom {
			t.Fatalf("of %d items it counts %d, and has room for %d", pushed-popped, f.len, room)
		}
	}
}
