package faulttest

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/manager"
)

// Outside is the world beyond the cluster, such as a cloud or a database, on which a test builds
// its fake of that system. Each run has its own, which starts empty and outlives a crash.
type Outside interface {
	// Call calls do with the state of that world, such as an entry for each bucket, and returns its
	// error. Calls take turns, so do needs no lock, and must neither make another nor keep the map.
	// The name, such as "delete bucket", must be the same in each run.
	//
	// The operator's calls are places for a fault, as its writes are: it crashes after one, gets an
	// error although the call took effect, or gets an error from one that took none. After each step
	// the entries are compared with those of the runs without a fault, as objects of the kind "Outside".
	Call(name string, do func(state map[string]string) error) error
}

// OutsideOf returns the Outside of the operator whose manager was given to the Scenario's Setup.
// It needs no context, so the calls of any goroutine count.
//
// For nil or any other manager, as in a unit test of the same fake, it returns a new one without faults.
func OutsideOf(mgr manager.Manager) Outside {
	if mgr != nil {
		if op, ok := instancesByClient.Load(mgr.GetHTTPClient()); ok {
			return operatorOutside{op.(*instance)}
		}
	}
	return &plainOutside{state: map[string]string{}}
}

// instancesByClient has each *instance of the current runs under its manager's *http.Client, which
// a wrapper of that manager has too.
var instancesByClient sync.Map

type plainOutside struct {
	mu    sync.Mutex
	state map[string]string
}

func (p *plainOutside) Call(_ string, do func(map[string]string) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return do(p.state)
}

// outsideKind and outsideEntries make the entries objects of a snapshot. No server has that resource.
const outsideKind = "Outside"

var outsideEntries = schema.GroupResource{Group: "faulttest.vane.dev", Resource: "outside"}

// world is a run's state beyond the cluster.
type world struct {
	// turn is held by a call that may change the state. It is taken before the run's writing.
	turn chan struct{}
	// caller is the name of that call, or nil.
	caller atomic.Pointer[string]
	// state is replaced, and never changed in place.
	state atomic.Pointer[map[string]string]
}

func newWorld() *world {
	w := &world{turn: make(chan struct{}, 1)}
	w.state.Store(&map[string]string{})
	return w
}

// outsideChange is what a call would make of the state.
type outsideChange struct {
	before, after map[string]string
	err           error
}

// try calls do with a copy of the state.
func (w *world) try(do func(map[string]string) error) outsideChange {
	before := *w.state.Load()
	after := maps.Clone(before)
	err := do(after)
	return outsideChange{before, maps.Clone(after), err}
}

func (c outsideChange) changed() bool { return !maps.Equal(c.before, c.after) }

func keysOnlyIn(state, other map[string]string) (keys []string) {
	for key := range state {
		if _, ok := other[key]; !ok {
			keys = append(keys, key)
		}
	}
	return keys
}

func (w *world) objects() (all []object) {
	for key, value := range *w.state.Load() {
		entry := &unstructured.Unstructured{Object: map[string]any{"kind": outsideKind, "value": value}}
		entry.SetName(key)
		all = append(all, object{outsideEntries, entry})
	}
	return all
}

// inTurn calls do while no other call is under way.
func (r *run) inTurn(name string, do func() error) error {
	select {
	case r.world.turn <- struct{}{}:
		defer func() { <-r.world.turn }()
	case <-r.ctx.Done():
		return errRunEnded
	}
	r.world.caller.Store(&name)
	defer r.world.caller.Store(nil)
	return do()
}

var errRunEnded = errors.New("faulttest: the run has ended")

// commit stores a change. The caller has the turn and, if there is an Invariant, holds writing.
func (r *run) commit(c outsideChange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	step := r.steps[r.step]
	step.removed, step.emptied = append(step.removed, keysOnlyIn(c.before, c.after)...), len(c.after) == 0
	r.world.state.Store(&c.after)
	r.activity.note()
}

// checkOutside is that of a Check or the Invariant.
type checkOutside struct{ *run }

func (o checkOutside) Call(name string, do func(map[string]string) error) error {
	c := o.world.try(do)
	if c.changed() {
		o.abort(fmt.Errorf("the call %q of a Check or the Invariant changes the Outside, which only a step's Do may", name))
	}
	return c.err
}

// stepOutside is that of a step's Do.
type stepOutside struct{ *run }

func (o stepOutside) Call(name string, do func(map[string]string) error) error {
	o.mu.Lock()
	o.steps[o.step].dependent = true // It may use what the operator has made there.
	o.releaseLocked()
	o.mu.Unlock()
	return o.inTurn(name, func() error {
		c := o.world.try(do)
		if c.changed() {
			o.writing.Lock()
			defer o.writing.Unlock()
			o.timeline.add(byStep, "%s", describeCall(name))
			o.commit(c)
		}
		return c.err
	})
}

// callName takes out of a call's name what is known to differ between runs.
func (r *run) callName(name string) string {
	return anyUID.ReplaceAllString(strings.ReplaceAll(name, r.namespace, ownNamespace), "<UID>")
}

func describeCall(name string) string { return fmt.Sprintf("call %q", name) }
