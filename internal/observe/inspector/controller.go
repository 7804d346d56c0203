package inspector

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

const (
	// maxTroubled bounds a controller's failing keys, and its looping ones.
	maxTroubled = 10_000

	// The names of the builder's watches whose keys are known from their objects.
	viaFor  = "For"
	viaOwns = "Owns"
)

// origin is as much of a controller as its entries keep alive after it has stopped.
type origin struct {
	name    string
	primary atomic.Pointer[schema.GroupVersionKind] // the kind given to For; never nil
}

func (o *origin) object(key types.NamespacedName) api.Object {
	return objectOf(o.primary.Load().GroupKind(), key)
}

// watchID is one kind of one source. Tracked reads have a source with many kinds.
type watchID struct {
	source *schedule.Source
	kind   schema.GroupVersionKind
}

// controller is the [run.ControllerObserver] of one controller.
type controller struct {
	*origin
	inspector *Inspector
	described schedule.Controller

	mu      sync.Mutex
	watches []*watch
	meter   meter
	running map[types.NamespacedName]time.Time
	retries map[types.NamespacedName]*retry
	loops   map[types.NamespacedName]*loop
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
		origin: &origin{name: name}, inspector: in, described: described,
		running: map[types.NamespacedName]time.Time{}, retries: map[types.NamespacedName]*retry{}, loops: map[types.NamespacedName]*loop{},
	}
	c.primary.Store(new(schema.GroupVersionKind))
	return c
}

func (c *controller) SourceStarting(w *schedule.Source) {
	if w.Name == viaFor {
		c.primary.Store(new(w.Kind))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchOf(w, w.Kind)
}

// watchOf is called with mu held. kind is that of an event, and may be empty.
func (c *controller) watchOf(source *schedule.Source, kind schema.GroupVersionKind) *watch {
	if source.Kind.Kind != "" {
		kind = source.Kind
	}
	for _, w := range c.watches {
		if w.id.source == source && w.id.kind == kind {
			return w
		}
	}
	w := &watch{id: &watchID{source, kind}}
	c.watches = append(c.watches, w)
	return w
}

func (c *controller) Woke(_ types.NamespacedName, cause schedule.Cause) {
	if cause.Source == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchOf(cause.Source, cause.Change.Kind).woke.total++
}

func (c *controller) Filtered(source *schedule.Source, event change.Event, predicate int) {
	c.mu.Lock()
	w := c.watchOf(source, event.Kind)
	w.filtered.total++
	c.mu.Unlock()

	e := newEntry(time.Now())
	e.predicate = predicate
	e.size += ownerSize
	// The record of an owned object also tells whose it is.
	telling := event.New != nil && !event.InitialList && !event.Resync || source.Name == viaOwns
	e.addCause(cause{trigger: schedule.TriggerOf(event), watch: w.id}, event, telling)
	e.setSubject(subject{c.origin, w.id, event.Latest().Key()})
	c.inspector.history.add(e)
}

func (c *controller) Slowed(key types.NamespacedName, _ time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stateOf(c.loops, key).slowed = time.Now()
}

func (c *controller) Looping(key types.NamespacedName, found schedule.Loop) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*stateOf(c.loops, key) = loop{slowed: time.Now(), Loop: api.Loop{
		Rewrites: objectOf(found.Kind.GroupKind(), cloneKey(found.Object)), Paths: slices.Clone(found.Paths[:min(len(found.Paths), maxPaths)]),
		Contested: found.Contested, Rival: found.Rival, Suspected: found.Suspected,
	}}
}

func (c *controller) Began(key types.NamespacedName, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[key] = at
}

func (c *controller) Finished(r schedule.Report) {
	errText := redact.Error(r.Err)
	var few [4]*watchID
	watches := few[:0]

	c.mu.Lock()
	for i := range r.Causes {
		var id *watchID
		if cause := &r.Causes[i]; cause.Source != nil {
			id = c.watchOf(cause.Source, cause.Change.Kind).id
		}
		watches = append(watches, id)
	}
	delete(c.running, r.Key)
	c.meter.count(&r)
	c.noteRetry(&r, errText)
	c.mu.Unlock()

	e := newEntry(r.Began)
	e.wait, e.took = r.Wait, r.Took
	for i := range r.Causes {
		given := &r.Causes[i]
		e.addCause(cause{trigger: given.Trigger, watch: watches[i], others: given.Others}, given.Change, given.Change.New != nil && !given.Unchanged())
	}
	e.setOutcome(&r, errText)
	e.setSubject(subject{origin: c.origin, key: r.Key})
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
func (c *controller) Dropped(key types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.retries, key)
}

func (c *controller) Stopped() { c.inspector.remove(c) }

// stateOf returns the state of key, which it adds if need be. In a full map, that
// takes the place of an arbitrary other.
func stateOf[S any](states map[types.NamespacedName]*S, key types.NamespacedName) *S {
	if state := states[key]; state != nil {
		return state
	}
	if len(states) >= maxTroubled {
		for other := range states {
			delete(states, other)
			break
		}
	}
	state := new(S)
	states[cloneKey(key)] = state
	return state
}
