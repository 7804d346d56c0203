// Package queuemetrics serves the workqueue_* metrics. Queues keep plain numbers,
// which become Prometheus's types only when someone scrapes.
package queuemetrics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/control/keyqueue"
)

// maxDepthSeries bounds the priority label. Lower priorities are summed as "other".
const maxDepthSeries = 25

var (
	depthDesc      = describe("depth", "Keys that are ready for a worker.", "priority")
	addsDesc       = describe("adds_total", "Keys that have become ready.")
	retriesDesc    = describe("retries_total", "Keys added with a delay or back-off.")
	waitedDesc     = describe("queue_duration_seconds", "Seconds that a ready key waited for a worker.")
	workedDesc     = describe("work_duration_seconds", "Seconds that a worker spent on a key.")
	unfinishedDesc = describe("unfinished_work_seconds", "Seconds spent so far on the keys that are running. Steady growth means a stuck worker.")
	longestDesc    = describe("longest_running_processor_seconds", "Seconds spent so far on the longest-running key.")

	// bucketBounds are computed this way to match existing series to the last digit.
	bucketBounds = prometheus.ExponentialBuckets(firstBucket.Seconds(), 10, bucketCount)

	liveQueues = &collector{groups: map[string]*group{}}
	registered sync.Once
)

// ServeFrom adds the metrics of all queues to the process's registry. Only the first call counts.
func ServeFrom(registry prometheus.Registerer) {
	registered.Do(func() { registry.MustRegister(liveQueues) })
}

func describe(key, help string, extraLabels ...string) *prometheus.Desc {
	labels := append([]string{"name", "controller"}, extraLabels...)
	return prometheus.NewDesc("workqueue_"+key, help, labels, nil)
}

// collector turns the numbers of all named queues into metrics at scrape time.
type collector struct {
	mu     sync.Mutex // taken before a queue's lock, never after
	groups map[string]*group
}

// group is the queues of one name, which are reported as one.
type group struct {
	live    []*reader
	retired totals // of those that have shut down, so that no counter falls
}

type reader = func() (totals, gauges)

// register reports a queue under name until remove is called.
func register(name string, read func() (totals, gauges)) (remove func()) {
	c := liveQueues
	name = strings.ToValidUTF8(name, "?")
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		g = &group{}
		c.groups[name] = g
	}
	g.live = append(g.live, &read)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		last, _ := read()
		g.retired.merge(last)
		g.live = slices.DeleteFunc(g.live, func(r *reader) bool { return r == &read })
		if len(g.live) == 0 {
			delete(c.groups, name)
		}
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{depthDesc, addsDesc, retriesDesc, waitedDesc, workedDesc, unfinishedDesc, longestDesc} {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, g := range c.groups {
		t, now := g.sum()
		out <- prometheus.MustNewConstMetric(addsDesc, prometheus.CounterValue, float64(t.adds), name, name)
		out <- prometheus.MustNewConstMetric(retriesDesc, prometheus.CounterValue, float64(t.retries), name, name)
		out <- prometheus.MustNewConstMetric(unfinishedDesc, prometheus.GaugeValue, now.Unfinished.Seconds(), name, name)
		out <- prometheus.MustNewConstMetric(longestDesc, prometheus.GaugeValue, now.Longest.Seconds(), name, name)
		out <- t.waited.metric(waitedDesc, name)
		out <- t.worked.metric(workedDesc, name)
		for priority, n := range now.depthSeries() {
			out <- prometheus.MustNewConstMetric(depthDesc, prometheus.GaugeValue, float64(n), name, name, priority)
		}
	}
}

func (g *group) sum() (totals, gauges) {
	all, now := g.retired, gauges{Gauges: keyqueue.Gauges{Depth: map[int]int{}}}
	for _, read := range g.live {
		t, one := (*read)()
		all.merge(t)
		now.unranked = cmp.Or(now.unranked, one.unranked)
		now.Unfinished += one.Unfinished
		now.Longest = max(now.Longest, one.Longest)
		for priority, n := range one.Depth {
			now.Depth[priority] += n
		}
	}
	return all, now
}

func (g gauges) depthSeries() map[string]int {
	series := map[string]int{}
	if g.unranked != nil {
		series[""] = *g.unranked
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(g.Depth))) {
		label := "other"
		if len(series) < maxDepthSeries {
			label = strconv.Itoa(priority)
		}
		series[label] += g.Depth[priority]
	}
	return series
}

func (h *histogram) metric(desc *prometheus.Desc, name string) prometheus.Metric {
	var count uint64
	buckets := make(map[float64]uint64, bucketCount)
	for i, bound := range bucketBounds {
		count += h.counts[i]
		buckets[bound] = count
	}
	return prometheus.MustNewConstHistogram(desc, count+h.counts[bucketCount], h.seconds, buckets, name, name)
}

// gauges describes a queue at one moment.
type gauges struct {
	keyqueue.Gauges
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
