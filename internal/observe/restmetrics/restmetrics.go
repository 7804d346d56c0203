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

// The series that the hooks feed. They can be turned on at any time,
// unlike the hooks, which client-go reads without a lock.
var (
	Results, Retries            Series // counters by code, method or verb, and host
	Latency, RateLimiterLatency Series // histograms by verb and host
	RequestSize, ResponseSize   Series // histograms by verb and host
	ResolverLatency             Series // a histogram by host
)

var mu sync.Mutex

// Attach wraps each hook that does not lead to us. It writes to no other, so
// it races with requests in flight only where a hook has been taken away.
func Attach() {
	mu.Lock()
	defer mu.Unlock()
	attach[result](&hooks.RequestResult, &Results)
	attach[retry](&hooks.RequestRetry, &Retries)
	attach[latency](&hooks.RequestLatency, &Latency)
	attach[latency](&hooks.RateLimiterLatency, &RateLimiterLatency)
	attach[size](&hooks.RequestSize, &RequestSize)
	attach[size](&hooks.ResponseSize, &ResponseSize)
	attach[resolver](&hooks.ResolverLatency, &ResolverLatency)
}

// attach wraps the hook in a W, which must implement H.
func attach[W ~wrapper[H], H any](hook *H, series *Series) {
	if _, ours := any(*hook).(W); !ours {
		*hook = any(W{feed{series, series.feeds.Add(1)}, *hook}).(H)
	}
}

// Series is one metric. It is off until it is given a vector.
type Series struct {
	vector atomic.Value // a *prometheus.CounterVec or a *prometheus.HistogramVec
	feeds  atomic.Int32 // how many there have been
}

// TurnOn registers vector and feeds it from now on, unless the series is on already.
func (s *Series) TurnOn(registry prometheus.Registerer, vector prometheus.Collector) {
	if s.vector.CompareAndSwap(nil, vector) {
		registry.MustRegister(vector)
	}
}

// feed is one wrapper's access to a series. A library that has replaced a wrapper may still
// call it, so only the newest feed counts, and no request is counted twice.
type feed struct {
	series *Series
	number int32
}

func (f feed) isNewest() bool { return f.number == f.series.feeds.Load() }

// The last label is the host, here and in observe.
func (f feed) count(labels ...string) {
	if vector, on := f.series.vector.Load().(*prometheus.CounterVec); on && f.isNewest() {
		f.series.hosts().unlessLeft(labels[len(labels)-1], func() { vector.WithLabelValues(labels...).Inc() })
	}
}

func (f feed) observe(value float64, labels ...string) {
	if vector, on := f.series.vector.Load().(*prometheus.HistogramVec); on && f.isNewest() {
		f.series.hosts().unlessLeft(labels[len(labels)-1], func() { vector.WithLabelValues(labels...).Observe(value) })
	}
}

// wrapper feeds a series, and passes the call on to what the hook held before.
type wrapper[H any] = struct {
	feed
	next H
}

// Each of client-go's interfaces has a method of its own, and so needs a type.
type (
	result   wrapper[hooks.ResultMetric]
	retry    wrapper[hooks.RetryMetric]
	latency  wrapper[hooks.LatencyMetric]
	size     wrapper[hooks.SizeMetric]
	resolver wrapper[hooks.ResolverLatencyMetric]
)

func (h result) Increment(ctx context.Context, code, method, host string) {
	h.count(code, method, host)
	h.next.Increment(ctx, code, method, host)
}

func (h retry) IncrementRetry(ctx context.Context, code, method, host string) {
	h.count(code, method, host)
	h.next.IncrementRetry(ctx, code, method, host)
}

func (h latency) Observe(ctx context.Context, verb string, u url.URL, took time.Duration) {
	h.observe(took.Seconds(), verb, u.Host)
	h.next.Observe(ctx, verb, u, took)
}

func (h size) Observe(ctx context.Context, verb, host string, bytes float64) {
	h.observe(bytes, verb, host)
	h.next.Observe(ctx, verb, host, bytes)
}

func (h resolver) Observe(ctx context.Context, host string, took time.Duration) {
	h.observe(took.Seconds(), host)
	h.next.Observe(ctx, host, took)
}
