package informer

import (
	"context"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/encoding/raw"
)

type deaf struct{}

func (deaf) OnChange(change.Event) {}

// BenchmarkEvents times the ways from a store into backlogs, and out of those. The time per event should
// grow neither with the objects nor with the handlers.
func BenchmarkEvents(b *testing.B) {
	for _, way := range []string{"backlog", "relist", "resync", "replay"} {
		for _, size := range []struct{ objects, handlers int }{{5000, 1}, {50_000, 1}, {1000, 10}, {1000, 100}} {
			b.Run(fmt.Sprintf("%s/objects=%d/handlers=%d", way, size.objects, size.handlers), func(b *testing.B) {
				benchmarkEvents(b, way, size.objects, size.handlers)
			})
		}
	}
}

func benchmarkEvents(b *testing.B, way string, objects, handlers int) {
	v, p := unconnected()
	version := 0
	editAll := func(take func(*raw.Item)) {
		var item raw.Item
		for i := range objects {
			version++
			item.Object.Data = fmt.Appendf(item.Object.Data[:0], `{"metadata":{"namespace":"n%d","name":"o-%d","uid":"u","resourceVersion":"%d"}}`, i/10, i, version)
			if err := item.Object.Scan(&item.Meta); err != nil {
				b.Fatal(err)
			}
			take(&item)
		}
	}
	relist := func() {
		listing := p.BeginList(false)
		editAll(listing.Add)
		listing.Commit(fmt.Sprint(version))
	}
	relist()
	for range handlers {
		if _, err := v.Subscribe(deaf{}); err != nil {
			b.Fatal(err)
		}
	}
	drain := func() {
		for _, l := range v.listeners {
			for _, more := l.backlog.pop(); more; _, more = l.backlog.pop() {
			}
		}
	}
	drain()
	ended, cancel := context.WithCancel(b.Context())
	cancel()
	step := map[string]func(){
		"backlog": func() { editAll(func(item *raw.Item) { p.Apply(watch.Modified, item) }) },
		"relist":  relist,
		"resync": func() {
			for _, l := range v.listeners {
				l.resync(0)
			}
		},
		"replay": func() {
			for _, l := range v.listeners {
				l.Replay(ended, change.Replay{Number: 1})
			}
		},
	}[way]
	for b.Loop() {
		step()
		drain()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*objects*handlers), "ns/event")
}
