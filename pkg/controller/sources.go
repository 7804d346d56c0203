package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/source"
)

// sourceSet starts sources that end together: those of a controller, or of one in a cluster of a fleet.
type sourceSet[request comparable] struct {
	ctx     context.Context
	log     logr.Logger
	timeout time.Duration
	// spawn runs work in a goroutine for which the set's owner waits.
	spawn    func(work func())
	queueFor func(*schedule.Source) *link.Queue[request]
}

// sync starts sources side by side, and waits for them or the first failure.
func (s *sourceSet[request]) sync(sources []source.TypedSource[request]) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	results := make(chan error, len(sources))
	for _, src := range sources {
		s.spawn(func() { results <- s.syncOne(ctx, src) })
	}
	var failures []error
	for range sources {
		err := <-results
		if err == nil || errors.Is(ctx.Err(), context.Canceled) {
			continue
		}
		failures = append(failures, err)
		cancel() // after a timeout this changes nothing, and all causes are collected
	}
	if len(failures) == 0 || s.ctx.Err() != nil {
		return nil
	}
	return errors.Join(failures...)
}

func (s *sourceSet[request]) syncOne(ctx context.Context, src source.TypedSource[request]) error {
	// Nobody waits for this goroutine: a Start that blocks must not hang the controller.
	started := make(chan error, 1)
	go func() { started <- s.start(src) }()
	select {
	case err := <-started:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return fmt.Errorf("the Start of %s has not returned after %s, and must not block", describe(src), s.timeout)
	}

	syncing, ok := src.(source.TypedSyncingSource[request])
	if !ok {
		return nil
	}
	err := syncing.WaitForSync(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("timed out waiting for cache to be synced after %s (CacheSyncTimeout): %w", s.timeout, err)
	default:
		return fmt.Errorf("syncing %s: %w", describe(src), err)
	}
}

func (s *sourceSet[request]) start(src source.TypedSource[request]) error {
	s.log.Info("Starting EventSource", "source", describe(src))
	queue := s.queueFor(sourceOf(src))
	if err := src.Start(queue.Into(s.ctx), queue); err != nil {
		return fmt.Errorf("starting %s: %w", describe(src), err)
	}
	return nil
}

// queueFor returns the queue as a source that is about to start is to see it.
func (c *controller[request]) queueFor(src *schedule.Source) *link.Queue[request] {
	for _, o := range c.observers {
		o.SourceStarting(src)
	}
	l := &link.Link{Source: src, Log: c.log, Lifetime: c.sourcesCtx, Go: c.spawn, Replays: &c.replays}
	if len(c.observers) > 0 && !c.scheduler.Working() && c.clusters == nil {
		c.mu.Lock()
		c.links = append(c.links, l)
		c.mu.Unlock()
	}
	l.Filtered = func(e change.Event, predicate int) {
		for _, o := range c.observers {
			o.Filtered(src, e.Undecoded(), predicate)
		}
	}
	target := &link.Target[request]{Link: l, Schedule: c.scheduler.Add, NameOf: objectOf[request], OnKeysLost: func(func(func(request) bool)) {}}
	if slots := c.shards.Load(); slots != nil {
		l.Share, target.OnKeysLost = slots.sourcesShare, slots.onKeysLost
		target.Schedule = func(key request, cause schedule.Cause, o keyqueue.AddOpts) {
			if slots.admits(key, cause) {
				c.scheduler.Add(key, cause, o)
			}
		}
	}
	return &link.Queue[request]{Interface: c.scheduler.Queue(), Target: target}
}

func sourceOf[request comparable](src source.TypedSource[request]) *schedule.Source {
	if d, ok := src.(schedule.Describer); ok {
		return new(d.Describe())
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprintf("%T", src), "*"), "[")
	return &schedule.Source{Name: strings.Replace(name, "source.Typed", "source.", 1)}
}

func describe[request comparable](src source.TypedSource[request]) string {
	if s, ok := src.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", src)
}
