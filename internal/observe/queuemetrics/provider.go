package queuemetrics

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Provider puts the named queues of client-go in the same series as Vane's.
// It is for workqueue.SetProvider, which this package doesn't call.
var Provider workqueue.MetricsProvider = &provider{queues: map[string]*clientGoQueue{}}

type provider struct {
	mu     sync.Mutex
	queues map[string]*clientGoQueue // for ever: client-go doesn't tell when one ends
}

type clientGoQueue struct {
	mu     sync.Mutex
	totals totals
	gauges gauges
	depth  int
}

func (q *clientGoQueue) read() (totals, gauges) {
	q.mu.Lock()
	defer q.mu.Unlock()
	g := q.gauges
	g.unranked = new(q.depth)
	return q.totals, g
}

// instrument is any of client-go's metric types.
type instrument struct {
	queue *clientGoQueue
	apply func(q *clientGoQueue, value float64)
}

func (i instrument) Inc()              { i.Set(1) }
func (i instrument) Dec()              { i.Set(-1) }
func (i instrument) Observe(v float64) { i.Set(v) }

func (i instrument) Set(v float64) {
	i.queue.mu.Lock()
	defer i.queue.mu.Unlock()
	i.apply(i.queue, v)
}

func (p *provider) instrument(name string, apply func(*clientGoQueue, float64)) instrument {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	if q == nil {
		q = &clientGoQueue{}
		p.queues[name] = q
		register(name, q.read)
	}
	return instrument{queue: q, apply: apply}
}

func (p *provider) NewDepthMetric(name string) workqueue.GaugeMetric {
	return p.instrument(name, func(q *clientGoQueue, step float64) { q.depth += int(step) })
}

func (p *provider) NewAddsMetric(name string) workqueue.CounterMetric {
	return p.instrument(name, func(q *clientGoQueue, _ float64) { q.totals.Added() })
}

func (p *provider) NewRetriesMetric(name string) workqueue.CounterMetric {
	return p.instrument(name, func(q *clientGoQueue, _ float64) { q.totals.Retried() })
}

func (p *provider) NewLatencyMetric(name string) workqueue.HistogramMetric {
	return p.instrument(name, func(q *clientGoQueue, s float64) { q.totals.Taken(seconds(s)) })
}

func (p *provider) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return p.instrument(name, func(q *clientGoQueue, s float64) { q.totals.Finished(seconds(s)) })
}

func (p *provider) NewUnfinishedWorkSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return p.instrument(name, func(q *clientGoQueue, s float64) { q.gauges.Unfinished = seconds(s) })
}

func (p *provider) NewLongestRunningProcessorSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return p.instrument(name, func(q *clientGoQueue, s float64) { q.gauges.Longest = seconds(s) })
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
