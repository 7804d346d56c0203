package controller_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

// BenchmarkReconcile measures all that surrounds a reconciler which does nothing.
func BenchmarkReconcile(b *testing.B) {
	for _, namespaces := range []int{1, 10_000} {
		b.Run(fmt.Sprint("namespaces=", namespaces), func(b *testing.B) { benchmarkReconcile(b, manyKeys(10_000, namespaces)) })
	}
}

func benchmarkReconcile(b *testing.B, keys []reconcile.Request) {
	var batch sync.WaitGroup
	q := runAlone(b, controller.Options{MaxConcurrentReconciles: 4}, func(context.Context, reconcile.Request) (reconcile.Result, error) {
		batch.Done()
		return reconcile.Result{}, nil
	})
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; left -= len(keys) {
		some := keys[:min(left, len(keys))]
		batch.Add(len(some))
		for _, key := range some {
			q.Add(key)
		}
		batch.Wait()
	}
}

func manyKeys(n, namespaces int) []reconcile.Request {
	keys := make([]reconcile.Request, n)
	for i := range keys {
		keys[i] = named(fmt.Sprint("object-", i))
		keys[i].Namespace = fmt.Sprint("namespace-", i%namespaces)
	}
	return keys
}

// BenchmarkWaitingKey reports the memory of a key that waits, for each usual reason.
func BenchmarkWaitingKey(b *testing.B) {
	for _, namespaces := range []int{1, 100_000} {
		b.Run(fmt.Sprint("namespaces=", namespaces), func(b *testing.B) { benchmarkWaitingKey(b, manyKeys(100_000, namespaces)) })
	}
}

func benchmarkWaitingKey(b *testing.B, keys []reconcile.Request) {
	object := decoded{&testapi.Widget{}}
	wake := func(e change.Event) func(requests, reconcile.Request) {
		return func(q requests, key reconcile.Request) {
			q.(*link.Queue[reconcile.Request]).Wake(key, schedule.Cause{Change: e})
		}
	}
	for name, add := range map[string]func(requests, reconcile.Request){
		"initial list": wake(change.Event{New: object, InitialList: true}),
		"event":        wake(change.Event{New: object}),
		"timer":        func(q requests, key reconcile.Request) { q.AddAfter(key, time.Hour) },
		"retry":        requests.AddRateLimited,
	} {
		b.Run(name, func(b *testing.B) {
			q := occupied(b)
			before := liveHeap()
			for b.Loop() {
				for _, key := range keys {
					add(q, key)
				}
				if b.StopTimer(); before > 0 {
					defer b.ReportMetric(float64(liveHeap()-before)/float64(len(keys)), "B/key")
				}
				before = 0
				b.StartTimer()
			}
		})
	}
}

// BenchmarkCauses wakes keys that wait, through a map function. The time per cause should grow
// neither with the keys of an event, nor with the events of a key.
func BenchmarkCauses(b *testing.B) {
	for _, size := range []struct{ keys, events int }{{5000, 1}, {50_000, 1}, {1, 5000}, {1, 50_000}} {
		b.Run(fmt.Sprintf("keys=%d/events=%d", size.keys, size.events), func(b *testing.B) {
			keys, widget := manyKeys(size.keys, size.keys), &testapi.Widget{}
			mapper := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return keys })
			own := occupied(b).(*link.Queue[reconcile.Request])
			q, done := link.Handling(own.Link, own, schedule.Cause{Change: change.Event{New: decoded{widget}}}, nil)
			defer done()
			for b.Loop() {
				for range size.events {
					mapper.Create(b.Context(), event.CreateEvent{Object: widget}, q)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*size.keys*size.events), "ns/cause")
		})
	}
}

// occupied returns the queue of a controller whose one worker is busy for good.
func occupied(b *testing.B) requests {
	busy := make(chan struct{})
	q := runAlone(b, controller.Options{}, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		close(busy)
		<-ctx.Done()
		return reconcile.Result{}, nil
	})
	q.Add(named("occupies the worker"))
	<-busy
	return q
}
