package controller

import (
	"sync"
	"sync/atomic"

	"github.com/vane/vane/internal/control/readtrack"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
)

// childTracking wakes the keys whose children change, in a controller that doesn't track all
// its reads. It starts with the first read of a child, so that other controllers don't pay for it.
type childTracking[request comparable] struct {
	primary  func() *readtrack.Primary[request] // may be nil
	starting sync.Once
	tracker  atomic.Pointer[readtrack.Tracker[request]]
}

// SetPrimary implements [readtrack.Controller].
func (t *childTracking[request]) SetPrimary(primary func() *readtrack.Primary[request]) {
	t.primary = primary
}

func (c *controller[request]) childTracker() *readtrack.Tracker[request] {
	c.starting.Do(func() {
		var primary *readtrack.Primary[request]
		if c.primary != nil {
			primary = c.primary()
		}
		tracker, queue := readtrack.New(primary), c.queueFor(&schedule.Source{Name: "children"})
		for _, o := range c.observers {
			o.SourceStarting(queue.Source)
		}
		tracker.Attach(c.sourcesCtx, queue)
		c.tracker.Store(tracker)
	})
	return c.tracker.Load()
}

// ControllerName implements [hooks.Worker].
func (c *runContext[request]) ControllerName() string { return c.controller.name }

// TrackChildren implements [hooks.Worker].
func (c *runContext[request]) TrackChildren() hooks.Tracker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.run.Running() {
		return nil
	}
	if c.children == nil {
		c.children = c.controller.childTracker().Begin(c, c.key)
	}
	return c.children
}

// endTracking is called once the run has ended. One that has read no child still replaces
// what the key's last run has read.
func (c *runContext[request]) endTracking(succeeded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tracker := c.controller.tracker.Load(); c.children == nil && tracker != nil {
		c.children = tracker.Begin(c, c.key)
	}
	if c.children != nil {
		c.children.End(succeeded)
	}
}
