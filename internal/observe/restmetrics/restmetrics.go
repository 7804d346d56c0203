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

// The series that the hooks feed. They can be set at any time,
// unlike the hooks, which client-go reads without a lock.
var (
	Results, Retries            Series[prometheus.CounterVec]   // code, method or verb, host
	Latency, RateLimiterLatency Series[prometheus.HistogramVec] // verb, host
	RequestSize, ResponseSize   Series[prometheus.HistogramVec] // verb, host
	ResolverLatency             Series[prometheus.HistogramVec] // host
)

var mu sync.Mutex

// Attach wraps each hook that does not lead to us. It writes to no other, so
// it races with requests in flight only where a hook has been taken away.
func Attach() {
	mu.Lock()
	defer mu.Unlock()
	if _, ours := hooks.RequestResult.(result); !ours {
		hooks.RequestResult = result{Results.newFeed(), hooks.RequestResult}
	}
	if _, ours := hooks.RequestRetry.(retry); !ours {
		hooks.RequestRetry = retry{Retries.newFeed(), hooks.RequestRetry}
	}
	if _, ours := hooks.RequestLatency.(latency); !ours {
		hooks.RequestLatency = latency{Latency.newFeed(), hooks.RequestLatency}
	}
	if _, ours := hooks.RateLimiterLatency.(latency); !ours {
		hooks.RateLimiterLatency = latency{RateLimiterLatency.newFeed(), hooks.RateLimiterLatency}
	}
	if _, ours := hooks.RequestSize.(size); !ours {
		hooks.RequestSize = size{RequestSize.newFeed(), hooks.RequestSize}
	}
	if _, ours := hooks.ResponseSize.(size); !ours {
		hooks.ResponseSize = size{ResponseSize.newFeed(), hooks.ResponseSize}
	}
	if _, ours := hooks.ResolverLatency.(resolver); !ours {
		hooks.ResolverLatency = resolver{ResolverLatency.newFeed(), hooks.ResolverLatency}
	}
}

// Series holds a Prometheus vector, or nil while the metric is off.
type Series[V any] struct {
	atomic.Pointer[V]
	feeds atomic.Int32 // how many there have been
}

// feed is one wrapper's access to a series. A library that has replaced a wrapper may still
// call it, so only the newest feed counts, and no request is counted twice.
type feed[V any] struct {
	series *Series[V]
	number int32
}

func (s *Series[V]) newFeed() feed[V] { return feed[V]{s, s.feeds.Add(1)} }

// vector returns nil if there is nothing to count in.
func (f feed[V]) vector() *V {
	if f.number != f.series.feeds.Load() {
		return nil
	}
	return f.series.Load()
}

type result struct {
	feed[prometheus.CounterVec]
	next hooks.ResultMetric
}

func (h result) Increment(ctx context.Context, code, method, host string) {
	if series := h.vector(); series != nil {
		series.WithLabelValues(code, method, host).Inc()
	}
	h.next.Increment(ctx, code, method, host)
}

type retry struct {
	feed[prometheus.CounterVec]
	next hooks.RetryMetric
}

func (h retry) IncrementRetry(ctx context.Context, code, method, host string) {
	if series := h.vector(); series != nil {
		series.WithLabelValues(code, method, host).Inc()
	}
	h.next.IncrementRetry(ctx, code, method, host)
}

type latency struct {
	feed[prometheus.HistogramVec]
	next hooks.LatencyMetric
}

func (h latency) Observe(ctx context.Context, verb string, u url.URL, took time.Duration) {
	if series := h.vector(); series != nil {
		series.WithLabelValues(verb, u.Host).Observe(took.Seconds())
	}
	h.next.Observe(ctx, verb, u, took)
}

type size struct {
	feed[prometheus.HistogramVec]
	next hooks.SizeMetric
}

func (h size) Observe(ctx context.Context, verb, host string, bytes float64) {
	if series := h.vector(); series != nil {
		series.WithLabelValues(verb, host).Observe(bytes)
	}
	h.next.Observe(ctx, verb, host, bytes)
}

type resolver struct {
	feed[prometheus.HistogramVec]
	next hooks.ResolverLatencyMetric
}

func (h resolver) Observe(ctx context.Context, host string, took time.Duration) {
	if series := h.vector(); series != nil {
		series.WithLabelValues(host).Observe(took.Seconds())
	}
	h.next.Observe(ctx, host, took)
}
