// Package restmetrics feeds Prometheus series from client-go's request hooks,
// without taking the hooks from anyone else.
//
// client-go's Register works for its first caller only. So this package never
// calls it: it wraps whatever the hooks hold, and passes each call on. A library
// that registers later replaces the wrappers, and a second Attach wraps that.
package restmetrics

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	hooks "k8s.io/client-go/tools/metrics"
)

// The series that the hooks feed. One that is nil is off. They can be set at
// any time, unlike the hooks, which client-go reads without a lock.
var (
	Results, Retries            atomic.Pointer[prometheus.CounterVec]   // code, method or verb, host
	Latency, RateLimiterLatency atomic.Pointer[prometheus.HistogramVec] // verb, host
	RequestSize, ResponseSize   atomic.Pointer[prometheus.HistogramVec] // verb, host
	ResolverLatency             atomic.Pointer[prometheus.HistogramVec] // host
)

var mu sync.Mutex

// Attach wraps each hook that does not lead to us. It writes to no other, so
// it races with requests in flight only where a hook has been taken away.
func Attach() {
	mu.Lock()
	defer mu.Unlock()
	if _, ours := hooks.RequestResult.(result); !ours {
		hooks.RequestResult = result{newTap(&Results), hooks.RequestResult}
	}
	if _, ours := hooks.RequestRetry.(retry); !ours {
		hooks.RequestRetry = retry{newTap(&Retries), hooks.RequestRetry}
	}
	if _, ours := hooks.RequestLatency.(latency); !ours {
		hooks.RequestLatency = latency{newTap(&Latency), hooks.RequestLatency}
	}
	if _, ours := hooks.RateLimiterLatency.(latency); !ours {
		hooks.RateLimiterLatency = latency{newTap(&RateLimiterLatency), hooks.RateLimiterLatency}
	}
	if _, ours := hooks.RequestSize.(size); !ours {
		hooks.RequestSize = size{newTap(&RequestSize), hooks.RequestSize}
	}
	if _, ours := hooks.ResponseSize.(size); !ours {
		hooks.ResponseSize = size{newTap(&ResponseSize), hooks.ResponseSize}
	}
	if _, ours := hooks.ResolverLatency.(resolver); !ours {
		hooks.ResolverLatency = resolver{newTap(&ResolverLatency), hooks.ResolverLatency}
	}
}

// A tap is one wrapper's way to its series. Whoever displaced a wrapper may
// still call it, so only the newest tap on a series is open.
type tap[V any] struct {
	series *atomic.Pointer[V]
	closed *atomic.Bool
}

var newest = map[any]*atomic.Bool{} // by series; guarded by mu

func newTap[V any](series *atomic.Pointer[V]) tap[V] {
	if older := newest[series]; older != nil {
		older.Store(true)
	}
	newest[series] = new(atomic.Bool)
	return tap[V]{series, newest[series]}
}

func (t tap[V]) open() *V {
	if t.closed.Load() {
		return nil
	}
	return t.series.Load()
}

type result struct {
	tap[prometheus.CounterVec]
	next hooks.ResultMetric
}

func (h result) Increment(ctx context.Context, code, method, host string) {
	if series := h.open(); series != nil {
		series.WithLabelValues(code, method, host).Inc()
	}
	h.next.Increment(ctx, code, method, host)
}

type retry struct {
	tap[prometheus.CounterVec]
	next hooks.RetryMetric
}

func (h retry) IncrementRetry(ctx context.Context, code, method, host string) {
	if series := h.open(); series != nil {
		series.WithLabelValues(code, method, host).Inc()
	}
	h.next.IncrementRetry(ctx, code, method, host)
}

type latency struct {
	tap[prometheus.HistogramVec]
	next hooks.LatencyMetric
}

func (h latency) Observe(ctx context.Context, verb string, u url.URL, took time.Duration) {
	if series := h.open(); series != nil {
		series.WithLabelValues(verb, u.Host).Observe(took.Seconds())
	}
	h.next.Observe(ctx, verb, u, took)
}

type size struct {
	tap[prometheus.HistogramVec]
	next hooks.SizeMetric
}

func (h size) Observe(ctx context.Context, verb, host string, bytes float64) {
	if series := h.open(); series != nil {
		series.WithLabelValues(verb, host).Observe(bytes)
	}
	h.next.Observe(ctx, verb, host, bytes)
}

type resolver struct {
	tap[prometheus.HistogramVec]
	next hooks.ResolverLatencyMetric
}

func (h resolver) Observe(ctx context.Context, host string, took time.Duration) {
	if series := h.open(); series != nil {
		series.WithLabelValues(host).Observe(took.Seconds())
	}
	h.next.Observe(ctx, host, took)
}
