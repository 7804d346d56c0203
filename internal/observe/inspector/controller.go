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
	name    string
	primary atomic.Pointer[schema.GroupVersionKind] // the kind given to For; never nil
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
	running map[schedule.Name]time.Time
	retries map[schedule.Name]*retry
	loops   map[schedule.Name]*loop
}

// retry is a key whose last reconcile failed, or asked to be retried.
type retry struct {
	last       time.Time
	failures   int
	err        string
	backingOff bool
}

// loop is a key that is being slowed or suspected, or lately was.
type loop struct {
	api.Loop
	slowed time.Time
}

func newController(in *Inspector, name string, described schedule.Controller) *controller {
	c := &controller{
		controllerRef: &controllerRef{name: name}, inspector: in, described: described,
		running: map[schedule.Name]time.Time{}, retries: map[schedule.Name]*retry{}, loops: map[schedule.Name]*loop{},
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
	stateOf(c.loops, key).slowed = time.Now()
}

func (c *controller) Looping(key schedule.Name, found schedule.Loop) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*stateOf(c.loops, key) = loop{slowed: time.Now(), Loop: api.Loop{
		Rewrites: objectOf(found.Kind.GroupKind(), cloneKey(found.Object)), Paths: slices.Clone(found.Paths[:min(len(found.Paths), maxPaths)]),
		Contested: found.Contested, Rival: found.Rival, Suspected: found.Suspected,
	}}
}

func (c *controller) Began(key schedule.Name, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[key] = at
}

func (c *controller) Finished(r schedule.Report) {
	errText := redact.Error(r.Err)
	var few [4]cause
	causes := few[:0]

	c.mu.Lock()
	for i := range r.Causes {
		given := &r.Causes[i]
		kept := cause{trigger: given.Trigger, others: given.Others}
		if given.Source != nil {
			m := c.meterOf(given.Source, given.Change.Kind)
			kept.source, kept.key.Cluster = m.id, m.clusterFor(r.Key)
		}
		causes = append(causes, kept)
	}
	delete(c.running, r.Key)
	c.meter.count(&r)
	c.noteRetry(&r, errText)
	c.mu.Unlock()

	e := newEntry(r.Began)
	e.wait, e.took = r.Wait, r.Took
	for i := range r.Causes {
		given := &r.Causes[i]
		e.addCause(causes[i], given.Change, given.Change.New != nil && !schedule.Unchanged(given.Change))
	}
	e.setOutcome(&r, errText)
	e.setSubject(subject{controller: c.controllerRef, key: r.Key})
	c.inspector.history.add(e)
}

func (c *controller) noteRetry(r *schedule.Report, errText string) {
	if r.Err == nil && !r.Retried {
		delete(c.retries, r.Key)
		return
	}
	state := stateOf(c.retries, r.Key)
	*state = retry{last: r.Began, failures: state.failures + 1, err: errText, backingOff: r.Retried}
	if r.Err == nil {
		state.failures = 0
	}
}

// Dropped hears of a key that has left the queue without a run, since another replica has it now.
func (c *controller) Dropped(key schedule.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.retries, key)
}

// ClusterRemoved forgets the cluster's keys and filtered events. What it has caused for
// other keys stays in their history.
func (c *controller) ClusterRemoved(name string) {
	c.inspector.history.remove(func(s *subject) bool { return s.controller == c.controllerRef && s.key.Cluster == name })
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.retries, func(key schedule.Name, _ *retry) bool { return key.Cluster == name })
	maps.DeleteFunc(c.loops, func(key schedule.Name, _ *loop) bool { return key.Cluster == name })
}

func (c *controller) Stopped() { c.inspector.remove(c) }

// stateOf returns the state of key, which it adds if need be. In a full map, that
// takes the place of an arbitrary other.
func stateOf[S any](states map[schedule.Name]*S, key schedule.Name) *S {
	if state := states[key]; state != nil {
		return state
	}
	if len(states) >= maxKeyStates {
		for other := range states {
			delete(states, other)
			break
		}
	}
	state := new(S)
	states[cloneKey(key)] = state
	return state
}
