// Package queuemetrics serves the workqueue_* metrics. Queues keep plain numbers,
// which become Prometheus's types only when someone scrapes.
package queuemetrics

import (
	"time"

	"github.com/vane/vane/internal/control/schedule"
)

// gauges describes a queue at one moment.
type gauges struct {
	schedule.Gauges
	unranked *int // the depth of a queue that has no priorities
}

// totals is what a queue has done so far. The queue guards it with its own lock.
type totals struct {
	adds, retries  uint64
	waited, worked histogram
}

// Added counts a key that became ready.
func (t *totals) Added() { t.adds++ }

// Retried counts an add with a delay or back-off.
func (t *totals) Retried() { t.retries++ }

// Taken notes how long a key waited for a worker.
func (t *totals) Taken(d time.Duration) { t.waited.observe(d) }

// Finished notes how long a worker had a key.
func (t *totals) Finished(d time.Duration) { t.worked.observe(d) }

func (t *totals) merge(other totals) {
	t.adds += other.adds
	t.retries += other.retries
	t.waited.merge(other.waited)
	t.worked.merge(other.worked)
}

// A histogram's buckets grow tenfold, from 10 ns to 1000 s.
const (
	firstBucket = 10 * time.Nanosecond
	bucketCount = 12
)

type histogram struct {
	counts  [bucketCount + 1]uint64 // the last is for whatever is longer
	seconds float64
}

func (h *histogram) observe(d time.Duration) {
	i := 0
	for bound := firstBucket; d > bound && i < bucketCount; bound *= 10 {
		i++
	}
	h.counts[i]++
	h.seconds += float64(d) / float64(time.Second)
}

func (h *histogram) merge(other histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.seconds += other.seconds
}
