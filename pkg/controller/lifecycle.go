package controller

import (
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/source"
)

// lifecycle is the part of a controller that changes as it starts and stops.
// It opens with the first of Warmup and Start, and closes once.
type lifecycle[request comparable] struct {
	mu      sync.Mutex
	waiting []source.TypedSource[request] // until it opens
	links   []*link.Link                  // of the sources that started with it, if it is observed
	started bool                          // Start was called
	closed  bool
	tasks   sync.WaitGroup // added to only under mu, before it closes

	// These are set when it opens, and never again.
	scheduler  *schedule.Scheduler[request]
	observers  []schedule.ControllerObserver
	tracer     trace.Tracer
	sourcesCtx context.Context
	endSources context.CancelFunc
	sources    sourceSet[request]
	synced     chan struct{} // closed once syncErr is set
	syncErr    error

	closing sync.Once
}

func (c *controller[request]) Watch(src source.TypedSource[request]) error {
	if src == nil {
		return fmt.Errorf("controller %q was asked to watch a nil source", c.name)
	}
	c.mu.Lock()
	closed, open := c.closed, c.sourcesCtx != nil
	if !open {
		c.waiting = append(c.waiting, src)
	}
	c.mu.Unlock()
	switch {
	case closed:
		return fmt.Errorf("controller %q has stopped, and can't watch %s", c.name, describe(src))
	case open:
		return c.sources.start(src)
	}
	c.prepare(src)
	return nil
}

// Warmup is called by the manager before the election.
func (c *controller[request]) Warmup(ctx context.Context) error {
	if c.sharded || !ptr.Deref(c.options.EnableWarmup, false) {
		return nil
	}
	return c.open(ctx)
}

func (c *controller[request]) Start(ctx context.Context) error {
	c.mu.Lock()
	again := c.started
	c.started = true
	c.mu.Unlock()
	if again {
		return fmt.Errorf("controller %q was started more than once; was it added to a manager twice?", c.name)
	}
	if c.sharded {
		return c.startSharded(ctx)
	}
	c.reportColdStart(ctx)
	if !c.managed && c.NeedLeaderElection() {
		return c.runUnmanaged(ctx)
	}
	return c.runUntil(ctx)
}

// runUntil runs the sources and workers until ctx ends.
func (c *controller[request]) runUntil(ctx context.Context) error {
	defer c.close()
	if err := c.open(ctx); err != nil || ctx.Err() != nil {
		return err
	}

	c.log.Info("Starting workers", "worker count", c.options.MaxConcurrentReconciles)
	c.scheduler.StartWork()
	var workers sync.WaitGroup
	for range c.options.MaxConcurrentReconciles {
		workers.Go(func() { c.workInTerm(ctx) })
	}
	<-ctx.Done()
	c.log.Info("Stopping; any running reconciles are cancelled, and must return")
	c.scheduler.ShutDown()
	workers.Wait()
	c.log.Info("All workers finished")
	return nil
}

// open starts the sources, unless that has happened, and waits until they have
// synced. The end of ctx is no error.
func (c *controller[request]) open(ctx context.Context) error {
	if err := c.openOnce(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	select {
	case <-c.synced:
		return c.syncErr
	case <-ctx.Done():
		return nil
	}
}

func (c *controller[request]) openOnce(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sourcesCtx != nil || ctx.Err() != nil {
		return nil
	}
	if c.closed {
		return fmt.Errorf("controller %q has stopped", c.name)
	}
	scheduler, err := c.newScheduler(len(schedule.Observers(ctx)) > 0)
	if err != nil {
		return err
	}
	c.scheduler, c.synced, c.tracer = scheduler, make(chan struct{}), otel.Tracer(tracerName)
	for _, o := range schedule.Observers(ctx) {
		c.observers = append(c.observers, o.Observe(c.described()))
	}
	if c.host != nil {
		c.host.Starting().Add(-1)
	}
	c.sourcesCtx, c.endSources = context.WithCancel(log.IntoContext(ctx, c.log))
	c.sources = sourceSet[request]{ctx: c.sourcesCtx, log: c.log, timeout: c.options.CacheSyncTimeout, spawn: c.spawn, queueFor: c.queueFor}
	c.children.sources = &c.sources
	waiting := c.waiting
	c.waiting = nil
	c.tasks.Go(func() {
		if err := c.sources.sync(waiting); err != nil {
			c.syncErr = fmt.Errorf("controller %q: %w", c.name, err)
		}
		close(c.synced)
	})
	if c.clusters != nil {
		c.tasks.Go(func() { c.clusters.Follow(c.sourcesCtx) })
	}
	if !c.started {
		// A standby that is never elected has no Start to clean up after it.
		context.AfterFunc(c.sourcesCtx, c.closeUnlessStarted)
	}
	return nil
}

// spawn runs work in a goroutine for which close waits, unless it is too late for that.
func (c *controller[request]) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		go work()
	} else {
		c.tasks.Go(work)
	}
}

func (c *controller[request]) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *controller[request]) closeUnlessStarted() {
	c.mu.Lock()
	started := c.started
	c.mu.Unlock()
	if !started {
		c.close()
	}
}

func (c *controller[request]) close() {
	c.closing.Do(func() {
		c.mu.Lock()
		c.closed = true
		open := c.sourcesCtx != nil
		c.mu.Unlock()
		if open {
			c.endSources()
			c.scheduler.ShutDown()
			c.tasks.Wait()
			c.scheduler.Close()
			for _, o := range c.observers {
				o.Stopped()
			}
		}
		// A manager's metrics server outlives its controllers, for a last scrape.
		names.release(c.name, c.managed)
	})
}
