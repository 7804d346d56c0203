package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/source"
)

// syncSources starts sources side by side, and waits for them or the first failure.
func (c *controller[request]) syncSources(sources []source.TypedSource[request]) error {
	ctx, cancel := context.WithTimeout(c.sourcesCtx, c.options.CacheSyncTimeout)
	defer cancel()
	results := make(chan error, len(sources))
	for _, src := range sources {
		c.spawn(func() { results <- c.syncSource(ctx, src) })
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
	if len(failures) == 0 || c.sourcesCtx.Err() != nil {
		return nil
	}
	return fmt.Errorf("controller %q: %w", c.name, errors.Join(failures...))
}

func (c *controller[request]) syncSource(ctx context.Context, src source.TypedSource[request]) error {
	// Nobody waits for this goroutine: a Start that blocks must not hang the controller.
	started := make(chan error, 1)
	go func() { started <- c.startSource(src) }()
	select {
	case err := <-started:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return fmt.Errorf("the Start of %s has not returned after %s, and must not block", describe(src), c.options.CacheSyncTimeout)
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
		return fmt.Errorf("timed out waiting for cache to be synced after %s (CacheSyncTimeout): %w", c.options.CacheSyncTimeout, err)
	default:
		return fmt.Errorf("syncing %s: %w", describe(src), err)
	}
}

func (c *controller[request]) startSource(src source.TypedSource[request]) error {
	c.log.Info("Starting EventSource", "source", describe(src))
	queue := c.queueFor(sourceOf(src))
	for _, o := range c.observers {
		o.SourceStarting(queue.Source)
	}
	if err := src.Start(queue.Into(c.sourcesCtx), queue); err != nil {
		return fmt.Errorf("starting %s: %w", describe(src), err)
	}
	return nil
}

// queueFor returns the queue as a source is to see it.
func (c *controller[request]) queueFor(src *schedule.Source) *link.Queue[request] {
	l := &link.Link{Source: src, Log: c.log, Lifetime: c.sourcesCtx, Go: c.spawn, Replays: &c.replays}
	l.Filtered = func(e change.Event, predicate int) {
		for _, o := range c.observers {
			o.Filtered(src, e.Undecoded(), predicate)
		}
	}
	objectOf := func(key request) types.NamespacedName { return nameOf(key).NamespacedName }
	target := &link.Target[request]{Link: l, Schedule: c.scheduler.Add, NameOf: objectOf, OnKeysLost: func(func(func(request) bool)) {}}
	if slots := c.shards.Load(); slots != nil {
		target.OnKeysLost = slots.onKeysLost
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
