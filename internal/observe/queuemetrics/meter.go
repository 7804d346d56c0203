package queuemetrics

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/keyqueue"
)

// New returns the meter of one of Vane's queues. Unless name is empty, the queue shows in the
// metrics until it is shut down.
func New(name string) keyqueue.Meter { return &ownMeter{name: name} }

type ownMeter struct {
	totals
	name string
}

func (m *ownMeter) Start(inspect func(func(keyqueue.Gauges))) (stop func()) {
	if m.name == "" {
		return func() {}
	}
	return register(m.name, func() (t totals, g gauges) {
		inspect(func(now keyqueue.Gauges) { t, g.Gauges = m.totals, now })
		return t, g
	})
}

// providedMeter reports to the user's own metrics.
type providedMeter struct {
	depth               workqueue.GaugeMetric
	adds, retries       workqueue.CounterMetric
	waited, worked      workqueue.HistogramMetric
	unfinished, longest workqueue.SettableGaugeMetric
}

// Provided returns a meter that reports to p, or that of New if p is nil.
func Provided(name string, p workqueue.MetricsProvider) keyqueue.Meter {
	if p == nil {
		return New(name)
	}
	return &providedMeter{
		depth:      p.NewDepthMetric(name),
		adds:       p.NewAddsMetric(name),
		retries:    p.NewRetriesMetric(name),
		waited:     p.NewLatencyMetric(name),
		worked:     p.NewWorkDurationMetric(name),
		unfinished: p.NewUnfinishedWorkSecondsMetric(name),
		longest:    p.NewLongestRunningProcessorSecondsMetric(name),
	}
}

func (m *providedMeter) Added() {
	m.adds.Inc()
	m.depth.Inc()
}

func (m *providedMeter) Taken(d time.Duration) {
	m.depth.Dec()
	m.waited.Observe(d.Seconds())
}

func (m *providedMeter) Retried()                 { m.retries.Inc() }
func (m *providedMeter) Finished(d time.Duration) { m.worked.Observe(d.Seconds()) }

// Start keeps the gauges of running work fresh until stop is called, since a
// provider can't ask for them.
func (m *providedMeter) Start(inspect func(func(keyqueue.Gauges))) (stop func()) {
	const interval = 500 * time.Millisecond
	var (
		mu    sync.Mutex
		timer *time.Timer // nil once stopped
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			inspect(func(g keyqueue.Gauges) {
				m.unfinished.Set(g.Unfinished.Seconds())
				m.longest.Set(g.Longest.Seconds())
			})
			timer.Reset(interval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
