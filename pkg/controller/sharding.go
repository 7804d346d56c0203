package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/metrics"
)

var (
	slotsTakenTotal    = counter("vane_shard_slots_taken_total", "Slots that this replica has taken over.")
	forgottenKeysTotal = counter("vane_shard_forgotten_keys_total", "Keys from sources without an informer that a take-over will no longer reconcile.")
)

func init() { metrics.Registry.MustRegister(slotsTakenTotal, forgottenKeysTotal, lostWakeUpsTotal) }

// slotFilter is what a controller needs to work on only its replica's slots. Its sources
// see every event that the cache has, and other replicas' keys are dropped on the way to the queue.
type slotFilter[request comparable] struct {
	controller *controller[request]
	group      replica.Shards
	slotOf     func(request) slots.Slot

	// share is nil unless the replicas divide the namespaces. sourcesShare is the same, or
	// nil if the sources need the events of all namespaces.
	share, sourcesShare *informer.Share
	wakeUps             wakeUps

	// A replay queues only the keys of the slots that came with its take-over. The map
	// has those by the take-over's number, and is replaced, never changed.
	takeOvers uint32
	cameWith  atomic.Pointer[map[uint32]slots.Set]

	// A replay can't bring back the keys of deleted objects, nor those from sources without
	// an informer. They are kept apart so that busy objects don't crowd out the second kind.
	fromEvents, fromElsewhere sharding.Recent[request]

	taken, forgotten prometheus.Counter

	mu         sync.Mutex
	forgetters []func(stays func(request) bool)
}

func (c *controller[request]) joinShards(h replica.Host) (replica.Shards, error) {
	if h.Cluster().Share != nil && namespaceOf[request]() == nil {
		return nil, fmt.Errorf("with ShardByNamespace a key goes to the replica that has its namespace, but the key type %s has no string field called Namespace: "+
			"add one, or leave the controller to the leader, without Sharded", reflect.TypeFor[request]())
	}
	return h.AddSharded(c.name)
}

// runSharded is runUntil for only the keys that the group gives this replica. share may be nil.
func (c *controller[request]) runSharded(ctx context.Context, share *informer.Share) error {
	group := c.group
	s := &slotFilter[request]{
		controller: c, group: group, slotOf: sharding.SlotOf[request],
		taken: slotsTakenTotal.WithLabelValues(c.name), forgotten: forgottenKeysTotal.WithLabelValues(c.name),
	}
	s.cameWith.Store(&map[uint32]slots.Set{})
	if share != nil {
		if err := s.follow(ctx, share); err != nil {
			c.close()
			return fmt.Errorf("controller %q: %w", c.name, err)
		}
	}
	c.shards.Store(s)
	held := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "vane_shard_slots", Help: "Slots in which this replica reconciles.", ConstLabels: prometheus.Labels{controllerLabel: c.name},
	}, func() float64 { return s.measure(group.Open()) })
	// Of controllers that share a name, the first has the series.
	if metrics.Registry.Register(held) == nil {
		defer metrics.Registry.Unregister(held)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- c.runUntil(ctx)
	}()
	// A replica joins only when it can work. If it never can, Start says why.
	var err error
	if c.open(ctx) == nil && ctx.Err() == nil {
		// In a drain it leaves the group, which keeps the slots of running reconciles with it.
		serving, release := hooks.DrainFrom(ctx).Until(ctx)
		defer release()
		if err = group.Serve(serving, s); err != nil {
			stop()
		}
	}
	return errors.Join(<-stopped, err)
}

// measure returns the size of a set for the metrics, in which all slots together are 1024 in either mode.
func (s *slotFilter[request]) measure(set slots.Set) float64 {
	if s.share != nil {
		return float64(set.Len()) / float64(slots.All.Len()) * sharding.Slots
	}
	return float64(set.Len())
}

// Gained queues every key that is known in the slots. They are open by now, so whatever
// is noted too late for this goes to the queue by itself.
func (s *slotFilter[request]) Gained(ctx context.Context, gained slots.Set) {
	c := s.controller
	s.taken.Add(s.measure(gained))
	s.takeOvers++
	cause := schedule.Cause{Change: change.Event{InitialList: true, Replay: s.takeOvers}}
	cameWith, kept := map[uint32]slots.Set{s.takeOvers: gained}, s.group.Open().Without(gained)
	for number, came := range *s.cameWith.Load() { // earlier replays may still be running
		if came = came.Within(kept); !came.Empty() {
			cameWith[number] = came
		}
	}
	s.cameWith.Store(&cameWith)
	isGained := func(key request) bool { return gained.Has(s.slotOf(key)) }
	for _, key := range append(s.fromEvents.Keys(isGained), s.fromElsewhere.Keys(isGained)...) {
		c.scheduler.Add(key, cause, keyqueue.AddOpts{Priority: schedule.PriorityOf(cause.Change)})
	}
	if s.share == nil {
		// This goes over the whole cache, so slots that come meanwhile had better share the next one.
		s.replay(ctx, change.Replay{Number: s.takeOvers})
		return
	}
	// The namespaces of all controllers move together, and must not wait for this one's handlers.
	replay := change.Replay{Number: s.takeOvers, Slots: gained}
	c.spawn(func() { s.replay(c.sourcesCtx, replay) })
}

func (s *slotFilter[request]) replay(ctx context.Context, replay change.Replay) {
	if err := s.controller.replays.Run(ctx, replay); err != nil && ctx.Err() == nil {
		s.controller.log.Error(err, "Could not go over the cached objects for the new slots")
	}
}

// Lost has the scheduler and the sources forget the keys of other replicas.
func (s *slotFilter[request]) Lost() {
	c, open := s.controller, s.group.Open()
	stays := func(key request) bool { return open.Has(s.slotOf(key)) }
	for _, key := range c.scheduler.Drop(func(key request) bool { return !stays(key) }) {
		for _, o := range c.observers {
			o.Dropped(nameOf(key))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, forget := range s.forgetters {
		forget(stays)
	}
}

func (s *slotFilter[request]) onKeysLost(forget func(stays func(request) bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetters = append(s.forgetters, forget)
}

// forget drops the keys that match from those that a take-over would reconcile.
func (s *slotFilter[request]) forget(match func(request) bool) {
	s.fromEvents.Forget(match)
	s.fromElsewhere.Forget(match)
}

// processInSlot is process if the key's slot is still ours.
func (c *controller[request]) processInSlot(ctx context.Context, s *slotFilter[request], task *schedule.Task[request]) {
	fence, exit := s.group.Enter(s.slotOf(task.Key))
	if fence == nil {
		c.skip(task)
		return
	}
	defer exit()
	ctx, release := fence.Bind(ctx)
	defer release()
	c.process(ctx, task, fence)
}

// admits remembers key, and reports whether it is for this replica.
func (s *slotFilter[request]) admits(key request, cause schedule.Cause) bool {
	slot, e := s.slotOf(key), cause.Change
	if s.sourcesShare != nil { // Otherwise every replica's sources get all events.
		s.checkWakeUp(key, slot, cause)
	}
	switch {
	case e.Replay != 0 && !cause.Inferred && !s.concernsTakeOver(slot, e):
		return false
	case cause.Inferred && e.Latest() != nil:
		s.fromEvents.Note(key) // if it is not the event's, no replay brings it back
	case s.share != nil && e.New != nil && s.group.Open().Has(slot):
		return true // If the namespace leaves and comes back, so does the object. A note would outlast it here.
	case schedule.Unchanged(e):
	case e.Old != nil || e.New != nil:
		s.fromEvents.Note(key)
	default:
		s.forgotten.Add(float64(s.fromElsewhere.Note(key)))
	}
	return s.group.Open().Has(slot)
}

// concernsTakeOver reports whether a replayed event may be news to a key in slot: either that slot has
// come with the take-over, or the object has, which may have changed while no replica watched it.
func (s *slotFilter[request]) concernsTakeOver(slot slots.Slot, e change.Event) bool {
	came := (*s.cameWith.Load())[e.Replay]
	return came.Has(slot) || s.sourcesShare != nil && e.Latest() != nil && informer.IsSplit(e) && came.HasNamespace(e.Latest().Key().Namespace)
}
