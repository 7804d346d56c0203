package inspector

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

const (
	// maxKeyStates bounds a controller's failing keys, and its looping ones.
	maxKeyStates = 10_000

	// The names of the builder's sources whose keys are known from their objects.
	viaFor  = "For"
	viaOwns = "Owns"
)

// controllerRef is as much of a controller as its entries keep alive after it has stopped.
type controllerRef struct {
	name        string
	customQueue bool
	primary     atomic.Pointer[schema.GroupVersionKind] // the kind given to For; never nil
}

func (r *controllerRef) object(key schedule.Name) api.Object {
	return objectOf(r.primary.Load().GroupKind(), key)
}

// sourceID is one kind of one source. Tracked reads have a source with many kinds.
type sourceID struct {
	described *schedule.Source
	kind      schema.GroupVersionKind
}

// controller is the [schedule.ControllerObserver] of one controller.
type controller struct {
	*controllerRef
	inspector *Inspector
	described schedule.Controller

	mu      sync.Mutex
	sources []*sourceMeter
	meter   meter
	// These have what the scheduler's entries lack. A failure or a loop is replaced, never changed.
	running  map[schedule.Name]time.Time
	failures map[schedule.Name]*failure
	loops    map[schedule.Name]*loop
}

// failure is a key's last reconcile, which has failed.
type failure struct {
	last     time.Time
	inARow   int
	err      string
	terminal bool
}

// loop is a key that is being slowed or suspected, or lately was.
type loop struct {
	api.Loop
	slowed time.Time
}

func newController(in *Inspector, name string, described schedule.Controller) *controller {
	c := &controller{
		controllerRef: &controllerRef{name: name, customQueue: described.CustomQueue}, inspector: in, described: described,
		running: map[schedule.Name]time.Time{}, failures: map[schedule.Name]*failure{}, loops: map[schedule.Name]*loop{},
	}
	c.primary.Store(new(schema.GroupVersionKind))
	return c
}

func (c *controller) SourceStarting(source *schedule.Source) {
	if source.Name == viaFor {
		c.primary.Store(new(source.Kind))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.meterOf(source, source.Kind)
}

// meterOf returns the meter of a source's events of that kind, and adds it if need be. The kind
// matters only for a source that has none of its own. It is called with mu held.
func (c *controller) meterOf(source *schedule.Source, kind schema.GroupVersionKind) *sourceMeter {
	if source.Kind.Kind != "" {
		kind = source.Kind
	}
	for _, m := range c.sources {
		if m.id.described == source && m.id.kind == kind {
			return m
		}
	}
	m := &sourceMeter{id: &sourceID{source, kind}}
	c.sources = append(c.sources, m)
	return m
}

// sourceKinds returns those of its sources, and of the events of its tracked reads.
func (c *controller) sourceKinds() (kinds []schema.GroupVersionKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.sources {
		if m.id.kind.Kind != "" {
			kinds = append(kinds, m.id.kind)
		}
	}
	return kinds
}

func (c *controller) Woke(key schedule.Name, cause schedule.Cause) {
	if cause.Source == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.meterOf(cause.Source, cause.Change.Kind)
	m.woke.total++
	m.noteCluster(key, cause.Change)
}

func (c *controller) Filtered(source *schedule.Source, event change.Event, predicate int) {
	c.mu.Lock()
	m := c.meterOf(source, event.Kind)
	m.filtered.total++
	c.mu.Unlock()

	e := newEntry(time.Now())
	e.predicate = predicate
	e.size += ownerSize
	// The record of an owned object also tells whose it is.
	worthKeeping := event.New != nil && !event.InitialList && !event.Resync || source.Name == viaOwns
	e.addCause(cause{trigger: schedule.TriggerOf(event), source: m.id}, event, worthKeeping)
	e.setSubject(subject{c.controllerRef, m.id, schedule.NameIn(event)})
	c.inspector.history.add(e)
}

func (c *controller) Slowed(key schedule.Name, _ time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	slowed := &loop{slowed: time.Now()}
	if known := c.loops[key]; known != nil {
		slowed.Loop = known.Loop
	}
	put(c.loops, key, slowed)
}

func (c *controller) Looping(key schedule.Name, found schedule.Loop) {
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c.loops, key, &loop{slowed: time.Now(), Loop: api.Loop{
		Rewrites: objectOf(found.Kind.GroupKind(), cloneKey(found.Object)), Paths: slices.Clone(found.Paths[:min(len(found.Paths), maxPaths)]),
		Contested: found.Contested, Rival: found.Rival, Suspected: found.Suspected,
	}})
}

func (c *controller) Began(key schedule.Name, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[key] = at
}

func (c *controller) Finished(r schedule.Report) {
	errText := redact.Error(r.Err)
	e := newEntry(r.Began)
	e.wait, e.took = r.Wait, r.Took
	c.addCauses(e, r.Key, r.Causes)
	e.setOutcome(&r, errText)
	e.setSubject(subject{controller: c.controllerRef, key: r.Key})
	c.inspector.history.add(e) // first, so that a key is never missing from both

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, r.Key)
	c.meter.count(&r)
	if r.Err == nil {
		delete(c.failures, r.Key)
		return
	}
	failed := &failure{last: r.Began, inARow: 1, err: errText, terminal: !r.Retried}
	if earlier := c.failures[r.Key]; earlier != nil {
		failed.inARow += earlier.inARow
	}
	put(c.failures, r.Key, failed)
}

// addCauses gives e those of a run of key.
func (c *controller) addCauses(e *entry, key schedule.Name, causes []schedule.Cause) {
	for i := range causes {
		given := &causes[i]
		kept := cause{trigger: given.Trigger, via: given.Via, others: given.Others}
		if given.Source != nil {
			c.mu.Lock()
			m := c.meterOf(given.Source, given.Change.Kind)
			kept.source, kept.key.Cluster = m.id, m.clusterFor(key)
			c.mu.Unlock()
		}
		e.addCause(kept, given.Change, given.Change.New != nil && !schedule.Unchanged(given.Change))
	}
}

// Dropped hears of a key that has left the queue without a run, since another replica has it now.
func (c *controller) Dropped(key schedule.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.failures, key)
}

// ClusterRemoved forgets the cluster's keys and filtered events. What it has caused for
// other keys stays in their history.
func (c *controller) ClusterRemoved(name string) {
	c.inspector.history.remove(func(s *subject) bool { return s.controller == c.controllerRef && s.key.Cluster == name })
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.failures, func(key schedule.Name, _ *failure) bool { return key.Cluster == name })
	maps.DeleteFunc(c.loops, func(key schedule.Name, _ *loop) bool { return key.Cluster == name })
}

func (c *controller) Stopped() { c.inspector.remove(c) }

// put sets the state of key. In a full map, a new key takes the place of an arbitrary other.
func put[S any](states map[schedule.Name]*S, key schedule.Name, state *S) {
	if len(states) >= maxKeyStates && states[key] == nil {
		for other := range states {
			delete(states, other)
			break
		}
	}
	states[cloneKey(key)] = state
}
