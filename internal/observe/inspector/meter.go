package inspector

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

const (
	// chartSamples and rateSamples are the seconds that a chart shows, and that a rate is the mean of.
	chartSamples = 300
	rateSamples  = 10
	// A loop is reported only once, so what is known of it is kept for when it resumes.
	loopMemory = 10 * time.Minute
)

// counter is a total, and its value at each of the last samples.
type counter struct {
	total uint64
	past  []uint64 // oldest first
}

func (c *counter) sample() {
	if c.past == nil {
		c.past = []uint64{0}
	}
	c.past = appendWithin(c.past, c.total, rateSamples+1)
}

func (c *counter) rate() float64 {
	if seconds := len(c.past) - 1; seconds > 0 {
		return float64(c.past[seconds]-c.past[0]) / float64(seconds)
	}
	return 0
}

func appendWithin[T any](list []T, last T, limit int) []T {
	if len(list) == limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, last)
}

// sourceMeter counts the events of a source.
type sourceMeter struct {
	id             *sourceID
	woke, filtered counter
	// crosses says that its events come from another cluster than its keys': from cluster.
	crosses bool
	cluster string
}

// noteCluster is given each event that wakes a key. A run's cause has no event if nothing has changed.
func (m *sourceMeter) noteCluster(key schedule.Name, event change.Event) {
	// A source without a kind of its own may read from any cluster.
	if cluster, known := event.Cluster(); known && m.id.described.Kind.Kind != "" {
		m.crosses, m.cluster = cluster != key.Cluster, ""
		if m.crosses {
			m.cluster = cluster
		}
	}
}

// clusterFor returns the cluster of the events that wake key.
func (m *sourceMeter) clusterFor(key schedule.Name) string {
	if m.crosses {
		return m.cluster
	}
	return key.Cluster
}

// meter has a controller's figures.
type meter struct {
	reconciles, errors counter
	samples            []api.Sample
	current            second
}

// second adds up the reconciles since the last sample.
type second struct {
	reconciles, errors  int
	took, longest, wait time.Duration
}

func (m *meter) count(r *schedule.Report) {
	m.reconciles.total++
	m.current.reconciles++
	if r.Err != nil {
		m.errors.total++
		m.current.errors++
	}
	m.current.took += r.Took
	m.current.wait += r.Wait
	m.current.longest = max(m.current.longest, r.Took)
}

func (m *meter) sample(depth int) {
	s := api.Sample{Depth: depth, Reconciles: m.current.reconciles, Errors: m.current.errors, MaxSeconds: m.current.longest.Seconds()}
	if n := time.Duration(s.Reconciles); n > 0 {
		s.MeanSeconds, s.MeanWait = (m.current.took / n).Seconds(), (m.current.wait / n).Seconds()
	}
	m.samples, m.current = appendWithin(m.samples, s, chartSamples), second{}
	m.reconciles.sample()
	m.errors.sample()
}

func (c *controller) sample(now time.Time) {
	depth := c.described.Queued()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.meter.sample(depth)
	for _, source := range c.sources {
		source.woke.sample()
		source.filtered.sample()
	}
	maps.DeleteFunc(c.loops, func(_ schedule.Name, l *loop) bool { return now.Sub(l.slowed) > loopMemory })
}

// summary describes the controller, with its last samples. It shows visit each of its active keys.
func (c *controller) summary(now time.Time, samples int, visit func(keyState)) api.Controller {
	s := api.Controller{
		Name: c.name, For: kindOf(c.primary.Load().GroupKind()), Workers: c.described.Workers, Started: c.described.Started(), Depth: c.described.Queued(),
		Keys: map[api.State]int{}, Sources: []api.Source{}, LostWakeUps: c.described.LostWakeUps(),
	}
	for _, state := range api.States {
		s.Keys[state] = 0
	}
	for key := range c.activeKeys(now) {
		key.countIn(s.Keys)
		visit(key)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	m := &c.meter
	s.Reconciles, s.Errors, s.Rate, s.ErrorRate = m.reconciles.total, m.errors.total, m.reconciles.rate(), m.errors.rate()
	s.Samples = append([]api.Sample{}, m.samples[max(0, len(m.samples)-samples):]...)
	for _, source := range c.sources {
		// A source that has no kind of its own is shown as those of its events.
		ofItsEvents := func(other *sourceMeter) bool { return other != source && other.id.described == source.id.described }
		if source.id.kind.Kind == "" && source.woke.total == 0 && slices.ContainsFunc(c.sources, ofItsEvents) {
			continue
		}
		s.Sources = append(s.Sources, api.Source{
			Kind: kindOf(source.id.kind.GroupKind()), Cluster: source.cluster, Via: source.id.described.Name,
			Events: source.woke.total + source.filtered.total, Rate: source.woke.rate() + source.filtered.rate(),
			Filtered: source.filtered.total, FilteredRate: source.filtered.rate(),
		})
	}
	// Sources start side by side, so their order says nothing. This one begins with For and Owns.
	slices.SortStableFunc(s.Sources, func(a, b api.Source) int {
		return cmp.Or(cmp.Compare(a.Via, b.Via), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Cluster, b.Cluster))
	})
	return s
}
