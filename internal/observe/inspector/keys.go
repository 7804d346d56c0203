package inspector

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

const (
	// A key in a hot loop is slowed or suspected anew at least every five seconds, if a worker is free.
	loopEnds = 12 * time.Second
	// stuckAfter is when a running reconcile needs attention.
	stuckAfter = 30 * time.Second
)

// keyState is a key at one moment. There may be 100,000 for each request, so it is made without
// an allocation, and only those that are shown become an api.Key.
type keyState struct {
	controller *controllerRef
	name       schedule.Name
	next       schedule.Pending // from the scheduler
	failure    *failure         // nil unless its last run has failed
	loop       *loop            // nil unless it is looping
	began      time.Time        // zero unless it is running
	stuck      bool
}

// activeKeys yields the keys that have any state, in no order.
func (c *controller) activeKeys(now time.Time) iter.Seq[keyState] {
	return func(yield func(keyState) bool) {
		noted := c.notedKeys(now)
		for name, next := range c.described.Pending {
			key, isNoted := noted[name]
			if isNoted {
				delete(noted, name)
			}
			key.controller, key.name, key.next = c.controllerRef, name, next
			if !yield(key) {
				return
			}
		}
		for name, key := range noted {
			key.controller, key.name = c.controllerRef, name
			if !yield(key) {
				return
			}
		}
	}
}

// notedKeys returns what the inspector knows beyond the scheduler's entries.
func (c *controller) notedKeys(now time.Time) map[schedule.Name]keyState {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := make(map[schedule.Name]keyState, len(c.failures)+len(c.running))
	for name, f := range c.failures {
		keys[name] = keyState{failure: f}
	}
	for name, l := range c.loops {
		if key := keys[name]; now.Sub(l.slowed) < loopEnds {
			key.loop = l
			keys[name] = key
		}
	}
	for name, began := range c.running {
		key := keys[name]
		key.began, key.stuck = began, now.Sub(began) >= stuckAfter
		keys[name] = key
	}
	return keys
}

func (k *keyState) is(state api.State) bool {
	switch awaits := k.next.Awaits; state {
	case api.Looping:
		return k.loop != nil
	case api.Failing:
		return k.failure != nil
	case api.Running:
		return !k.began.IsZero()
	case api.Queued:
		return awaits == schedule.ForWorker
	case api.BackingOff:
		return awaits == schedule.ForBackOff
	case api.Scheduled:
		return awaits == schedule.ForTimer || awaits == schedule.ForDelay
	}
	return false
}

// countIn adds the key to the numbers of keys by state.
func (k *keyState) countIn(numbers map[api.State]int) {
	for _, state := range api.States {
		if k.is(state) {
			numbers[state]++
		}
	}
}

func (k *keyState) describe(now time.Time) api.Key {
	key := api.Key{Controller: k.controller.name, Object: k.controller.object(k.name)}
	for _, state := range api.States {
		if k.is(state) {
			key.States = append(key.States, state)
		}
	}
	if l := k.loop; l != nil {
		key.Loop, key.Last = &l.Loop, l.slowed
	}
	if f := k.failure; f != nil {
		key.Last, key.Failures, key.Error, key.Terminal = f.last, f.inARow, f.err, f.terminal
	}
	if k.is(api.Running) {
		key.Last, key.Running = k.began, max(0, now.Sub(k.began).Seconds())
	}
	if next := k.next; next.Awaits != schedule.NoRun {
		key.Next = &api.NextRun{Due: next.Due, Priority: next.Priority, Slowed: next.Awaits == schedule.ForDelay, CustomQueue: k.controller.customQueue}
	}
	return key
}

// urgency ranks keys. It leaves out that one happens to be running or queued, so that a list holds still.
type urgency int

const (
	looping urgency = iota
	stuck
	failing
	normal
)

func (k *keyState) urgency() urgency {
	switch {
	case k.loop != nil:
		return looping
	case k.stuck:
		return stuck
	case k.failure != nil:
		return failing
	default:
		return normal
	}
}

func byUrgency(a, b keyState) int {
	return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), a.name.Compare(b.name), strings.Compare(a.controller.name, b.controller.name))
}

// shortlist keeps the first items in some order, of however many it is given.
type shortlist[T any] struct {
	limit   int
	compare func(a, b T) int

	items []T
	total int
}

func (l *shortlist[T]) add(item T) {
	// Once it has been cut, an item that comes after the last survivor has no chance.
	if l.total++; l.total > 2*l.limit && l.compare(item, l.items[l.limit-1]) > 0 {
		return
	}
	if l.items = append(l.items, item); len(l.items) == 2*l.limit {
		l.items = l.first()
	}
}

func (l *shortlist[T]) first() []T {
	slices.SortFunc(l.items, l.compare)
	return l.items[:min(len(l.items), l.limit)]
}

// keyFilter chooses keys by their controller's name and their object.
type keyFilter func(controller string, object api.Object) bool

// findKeys yields the keys that have a state or are in entries, as far as wanted accepts them.
func (in *Inspector) findKeys(entries []*entry, now time.Time, wanted keyFilter) iter.Seq[keyState] {
	type keyID struct {
		controller string // one that has stopped may have a successor
		name       schedule.Name
	}
	return func(yield func(keyState) bool) {
		idle := map[keyID]*controllerRef{}
		for _, e := range slices.Backward(entries) {
			if s := &e.subject; s.source == nil && wanted(s.controller.name, s.controller.object(s.key)) {
				idle[keyID{s.controller.name, s.key}] = s.controller
			}
		}
		for _, c := range in.currentControllers() {
			for key := range c.activeKeys(now) {
				if !wanted(c.name, c.object(key.name)) {
					continue
				}
				delete(idle, keyID{c.name, key.name})
				if !yield(key) {
					return
				}
			}
		}
		for id, controller := range idle {
			if !yield(keyState{controller: controller, name: id.name}) {
				return
			}
		}
	}
}

// describeKeys adds what the history, the cache and the shards know of keys. It never returns nil.
func (in *Inspector) describeKeys(states []keyState, entries []*entry, now time.Time) []api.Key {
	keys, objects := make([]api.Key, len(states)), make([]api.Object, len(states))
	unknownLast := map[subject]*api.Key{}
	for i, state := range states {
		keys[i] = state.describe(now)
		objects[i] = keys[i].Object
		if keys[i].Last.IsZero() {
			unknownLast[subject{controller: state.controller, key: state.name}] = &keys[i]
		}
	}
	for _, e := range entries {
		if key := unknownLast[e.subject]; key != nil && key.Last.IsZero() {
			key.Last = e.at
		}
	}
	absent, identity := in.absences(objects, entries), in.operator.Replica().Identity
	for i, state := range states {
		keys[i].Absent = absent[objects[i]]
		if c := in.controllerNamed(state.controller.name); c != nil {
			if holder, closed := in.operator.closedShardOf(c, state.name); closed && holder != "" && holder != identity {
				keys[i].Absent = api.OtherReplica
			}
		}
	}
	return keys
}

// closedShardOf reports whether a key is in a shard in which this replica may not reconcile now, and who holds that, if anyone.
func (o Operator) closedShardOf(c *controller, key schedule.Name) (holder string, closed bool) {
	shard, known := c.described.Shard(key)
	if !known || shard.Open {
		return "", false
	}
	return o.HolderOf(c.described.Name, shard.Slot), true
}
