package controller

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/readtrack"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
)

// tracking wakes the keys whose children change, in a controller that doesn't track all its reads.
type tracking[request comparable] interface {
	// track begins a run of key. It returns nil if no run has needed that so far, and this one doesn't.
	track(ctx context.Context, key request, needed bool) trackedRun
}

// trackedRun is a [readtrack.Pass].
type trackedRun interface {
	hooks.Tracker
	End(succeeded bool)
}

// childTracking starts with the first read of a child, so that other controllers don't pay for it.
type childTracking[request comparable] struct {
	primary  func() *readtrack.Primary[request] // may be nil
	sources  *sourceSet[request]
	starting sync.Once
	tracker  atomic.Pointer[readtrack.Tracker[request]]
}

// SetPrimary implements [readtrack.Controller].
func (c *controller[request]) SetPrimary(primary func() *readtrack.Primary[request]) {
	c.children.primary = primary
}

func (t *childTracking[request]) track(ctx context.Context, key request, needed bool) trackedRun {
	if needed {
		t.starting.Do(t.start)
	}
	if tracker := t.tracker.Load(); tracker != nil {
		return tracker.Begin(ctx, key)
	}
	return nil
}

func (t *childTracking[request]) start() {
	var primary *readtrack.Primary[request]
	if t.primary != nil {
		primary = t.primary()
	}
	tracker := readtrack.New(primary)
	tracker.Attach(t.sources.ctx, t.sources.queueFor(&schedule.Source{Name: "children", Tracks: true}))
	t.tracker.Store(tracker)
}

// ControllerName implements [hooks.Worker].
func (c *runContext[request]) ControllerName() string { return c.controller.name }

// Slot implements [hooks.Worker].
func (c *runContext[request]) Slot(in *informer.Share) (_ slots.Slot, follows bool) {
	s := c.controller.shards.Load()
	if s == nil || s.share == nil || s.share != in {
		return 0, false
	}
	return s.slotOf(c.key), true
}

// TrackChildren implements [hooks.Worker].
func (c *runContext[request]) TrackChildren() hooks.Tracker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.run.Running() {
		return nil
	}
	if c.children == nil {
		c.children = c.tracking.track(c, c.key, true)
	}
	return c.children
}

// endTracking is called once the run has ended. One that has read no child still replaces
// what the key's last run has read.
func (c *runContext[request]) endTracking(succeeded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.children == nil {
		c.children = c.tracking.track(c, c.key, false)
	}
	if c.children != nil {
		c.children.End(succeeded)
	}
}
