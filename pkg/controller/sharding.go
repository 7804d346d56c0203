package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/metrics"
)

var (
	slotsTakenTotal    = counter("vane_shard_slots_taken_total", "Slots that this replica has taken over.")
	forgottenKeysTotal = counter("vane_shard_forgotten_keys_total", "Keys from sources without an informer that a take-over will no longer reconcile.")
)

func init() { metrics.Registry.MustRegister(slotsTakenTotal, forgottenKeysTotal) }

// slotFilter is what a controller needs to work on only its replica's slots. Its sources
// see every event, and their keys are dropped on the way to the queue.
type slotFilter[request comparable] struct {
	controller *controller[request]
	group      *sharding.Group

	// A replay queues only the keys of the slots that came with its take-over.
	takeOvers uint32
	cameWith  [sharding.Slots]atomic.Uint32

	// A replay can't bring back the keys of deleted objects, nor those from sources without
	// an informer. They are kept apart so that busy objects don't crowd out the second kind.
	fromEvents, fromElsewhere sharding.Recent[request]

	taken, forgotten prometheus.Counter

	mu         sync.Mutex
	forgetters []func(stays func(request) bool)
}

// runSharded is runUntil for only the keys that group gives this replica.
func (c *controller[request]) runSharded(ctx context.Context, group *sharding.Group) error {
	s := &slotFilter[request]{
		controller: c, group: group,
		taken: slotsTakenTotal.WithLabelValues(c.name), forgotten: forgottenKeysTotal.WithLabelValues(c.name),
	}
	c.shards.Store(s)
	held := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "vane_shard_slots", Help: "Slots in which this replica reconciles.", ConstLabels: prometheus.Labels{controllerLabel: c.name},
	}, func() float64 { return float64(group.Open().Len()) })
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

// Gained queues every key that is known in the slots. They are open by now, so whatever
// is noted too late for this goes to the queue by itself.
func (s *slotFilter[request]) Gained(ctx context.Context, gained slots.Set) {
	c := s.controller
	s.taken.Add(float64(gained.Len()))
	s.takeOvers++
	cause := schedule.Cause{Change: change.Event{InitialList: true, Replay: s.takeOvers}}
	for slot := range slots.Slot(sharding.Slots) {
		if gained.Has(slot) {
			s.cameWith[slot].Store(s.takeOvers)
		}
	}
	isGained := func(key request) bool { return gained.Has(sharding.SlotOf(key)) }
	for _, key := range append(s.fromEvents.Keys(isGained), s.fromElsewhere.Keys(isGained)...) {
		c.scheduler.Add(key, cause, keyqueue.AddOpts{Priority: schedule.PriorityOf(cause.Change)})
	}
	if err := c.replays.Run(ctx, change.Replay{Number: s.takeOvers}); err != nil && ctx.Err() == nil {
		c.log.Error(err, "Could not go over the cached objects for the new slots")
	}
}

// Lost lets the sources forget the keys of other replicas.
func (s *slotFilter[request]) Lost() {
	open := s.group.Open()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, forget := range s.forgetters {
		forget(func(key request) bool { return open.Has(sharding.SlotOf(key)) })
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
	fence, exit := s.group.Enter(sharding.SlotOf(task.Key))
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
	slot := sharding.SlotOf(key)
	switch e := cause.Change; {
	case cause.Inferred && e.Latest() != nil:
		s.fromEvents.Note(key) // if it is not the event's, no replay brings it back
	case e.Replay != 0 && e.Replay != s.cameWith[slot].Load():
		return false
	case schedule.Unchanged(e):
	case e.Old != nil || e.New != nil:
		s.fromEvents.Note(key)
	default:
		s.forgotten.Add(float64(s.fromElsewhere.Note(key)))
	}
	return s.group.Open().Has(slot)
}
