package queue

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/observe/queuemetrics"
)

// meter is told what a queue does, under the queue's lock.
type meter interface {
	Added()
	Retried()
	Taken(waited time.Duration)
	Finished(worked time.Duration)
}

// providedMeter reports to the user's own metrics.
type providedMeter struct {
	depth               workqueue.GaugeMetric
	adds, retries       workqueue.CounterMetric
	waited, worked      workqueue.HistogramMetric
	unfinished, longest workqueue.SettableGaugeMetric
}

func newProvidedMeter(name string, p workqueue.MetricsProvider) *providedMeter {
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

// poll keeps the gauges of running work fresh until stop is called, since a
// provider can't ask for them.
func (m *providedMeter) poll(read func() queuemetrics.Gauges) (stop func()) {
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
			g := read()
			m.unfinished.Set(g.Unfinished.Seconds())
			m.longest.Set(g.Longest.Seconds())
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
