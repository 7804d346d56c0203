package queue_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/queue"
)

func manyKeys(n int) []types.NamespacedName {
	keys := make([]types.NamespacedName, n)
	for i := range keys {
		keys[i] = types.NamespacedName{Namespace: "default", Name: "object-" + strconv.Itoa(i)}
	}
	return keys
}

// BenchmarkFourWorkers passes batches of 10,000 distinct keys through a queue with metrics.
func BenchmarkFourWorkers(b *testing.B) {
	keys := manyKeys(10_000)
	q := queue.New[types.NamespacedName]("benchmark")
	var workers, batch sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for key, shutdown := q.Get(); !shutdown; key, shutdown = q.Get() {
				q.Forget(key)
				q.Done(key)
				batch.Done()
			}
		})
	}
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; left -= len(keys) {
		n := min(left, len(keys))
		batch.Add(n)
		for _, key := range keys[:n] {
			q.Add(key)
		}
		batch.Wait()
	}
	q.ShutDown()
	workers.Wait()
}

// BenchmarkIdleMemory reports what a queue keeps after 100,000 keys have failed, waited and run.
func BenchmarkIdleMemory(b *testing.B) {
	keys := manyKeys(100_000)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before := heap()
		q := queue.New[types.NamespacedName]("")
		q.AddWithOpts(queue.AddOpts{After: time.Hour}, keys...)
		q.AddWithOpts(queue.AddOpts{RateLimited: true}, keys...)
		for range keys {
			q.Forget(take(q))
		}
		b.ReportMetric(heap()-before, "B-kept")
		q.ShutDown()
	}
}
