package keyqueue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestKeysOfManyPrioritiesComeInTheirOrder(t *testing.T) {
	q, r := New[int, struct{}](Options[int]{Meter: noMeter{}, StrictPriorities: true}), rand.New(rand.NewPCG(1, 2))
	defer q.ShutDown()
	var waiting []int
	for key := 0; key < 5000 || len(waiting) > 0; key++ {
		if key < 5000 && (len(waiting) == 0 || r.IntN(3) > 0) {
			waiting = append(waiting, r.IntN(2000)-1000)
			q.AddWithOpts(AddOpts{Priority: &waiting[len(waiting)-1]}, key)
			continue
		}
		next, priority, _ := q.GetWithPriority()
		q.Done(next)
		highest := slices.Index(waiting, slices.Max(waiting))
		if priority != waiting[highest] {
			t.Fatalf("priority %d came before %d", priority, waiting[highest])
		}
		waiting = slices.Delete(waiting, highest, highest+1)
	}
	if n := q.table.ready.levels.all.Len(); n != 2 {
		t.Errorf("the empty queue has %d levels", n)
	}
}

// BenchmarkScale fills a queue and empties it. The time per key should not grow with their number.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name string
		add  func(q *Queue[int, struct{}], key int)
	}{
		{"keys", (*Queue[int, struct{}]).Add},
		{"delayed", func(q *Queue[int, struct{}], key int) { q.AddAfter(key, time.Hour+rand.N(time.Hour)) }},
		{"priorities", func(q *Queue[int, struct{}], key int) { q.AddWithOpts(AddOpts{Priority: new(rand.Int())}, key) }},
	} {
		for _, n := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(c.name, "=", n), func(b *testing.B) {
				q := New[int, struct{}](Options[int]{Meter: noMeter{}})
				defer q.ShutDown()
				for b.Loop() {
					for key := range n {
						c.add(q, key)
					}
					for key := range n {
						q.Add(key) // ends a delay
					}
					for range n {
						key, _ := q.Get()
						q.Done(key)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/key")
			})
		}
	}
}
