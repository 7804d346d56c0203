package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cache"
)

const defaultCacheSyncTimeout = 2 * time.Minute

func (m *manager) Start(ctx context.Context) error {
	m.mu.Lock()
	again := m.started
	m.started = true
	m.mu.Unlock()
	if again {
		return errors.New("manager already started: a manager runs once, so make a new one")
	}

	defer m.election.dropMetrics()
	base := m.opts.BaseContext()
	m.hooks.StartedWith(ctx)
	m.hooks.StartedWith(base)
	running, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(base, stop)()
	defer context.AfterFunc(m.failed, stop)()
	if m.opts.DrainTimeout > 0 {
		m.drain = hooks.NewDrain(running)
	}

	m.run(running, m.runnableContext(base))

	m.mu.Lock()
	m.stopping = true
	failure := context.Cause(m.failed)
	m.mu.Unlock()
	if sawEnd(ctx, failure) || sawEnd(base, failure) {
		failure = nil // A runnable that shares the caller's context saw its end first.
	}

	if err := m.shutDown(); err != nil {
		if failure == nil {
			return err
		}
		return errors.Join(failure, err)
	}
	return failure
}

// sawEnd reports whether err is the end of ctx.
func sawEnd(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err()) || hooks.Cancelled(ctx, err)
}

// runnableContext returns the root of the runnables' contexts. It never ends,
// so that they can be ended in order.
func (m *manager) runnableContext(base context.Context) context.Context {
	ctx := hooks.WithCluster(context.WithoutCancel(base), m.hooks)
	ctx = hooks.WithLastSteps(ctx, &m.lastSteps)
	if m.drain != nil {
		ctx = hooks.WithDrain(ctx, m.drain)
	}
	if _, err := logr.FromContext(ctx); err != nil {
		ctx = logr.NewContext(ctx, m.log)
	}
	if m.inspector != nil {
		ctx = schedule.WithObserver(ctx, m.inspector)
	}
	return ctx
}

// run starts the phases in order, and returns when ctx ends or leadership is lost.
func (m *manager) run(ctx, base context.Context) {
	// These start even if ctx is over already, since they hold things, such as
	// listeners, that only their Start lets go of.
	m.groups[servers].start(base)
	m.groups[webhooks].start(m.webhookContext(ctx, base))
	m.groups[caches].start(base)
	m.waitForCaches(ctx)
	if ctx.Err() != nil {
		return
	}
	if len(m.hooks.Caches()) == 0 && !m.hooks.WarnedOfCache.Swap(true) {
		m.log.Info("Warning: the cache is not Vane's. Reads may miss the client's own writes until their events arrive, "+
			"and a standby doesn't fill it ahead of the election", "cache", fmt.Sprintf("%T", m.GetCache()))
	}
	m.groups[replicaWork].start(base)

	if !m.election.win(ctx) {
		return
	}
	m.groups[leaderWork].start(m.beginTerm(base))
	close(m.election.elected)

	select {
	case <-ctx.Done():
	case <-m.election.lost.Done():
	}
}

// webhookContext gives the webhook servers a Drain of their own. A server enters the Drain that it
// finds, and so holds up the whole stop only if a wrapper has put it among the other runnables.
func (m *manager) webhookContext(running, base context.Context) context.Context {
	if m.drain == nil {
		return base
	}
	return hooks.WithDrain(base, hooks.NewDrain(running))
}

func (m *manager) cacheSyncTimeout() time.Duration {
	return cmp.Or(m.opts.Controller.CacheSyncTimeout, defaultCacheSyncTimeout)
}

// waitForCaches waits for the informers that were asked for before the start. Runnables
// may read their stores, and what their handlers have gathered, without a check.
//
// It waits for a list however long that takes, but for an informer that is failing only
// until the CacheSyncTimeout. The controllers that watch that one then decide.
func (m *manager) waitForCaches(ctx context.Context) {
	limit := m.cacheSyncTimeout()
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	for i := 0; ; i++ {
		c := m.cacheAt(i)
		if c == nil {
			return
		}
		if c.WaitForCacheSync(waiting) || waiting.Err() == nil || ctx.Err() != nil {
			continue
		}
		m.log.Error(waiting.Err(), "A cache has not synced; runnables start once each of its informers has synced or failed", "waited", limit)
		failing := false
		for _, ours := range m.hooks.Caches() {
			if !ours.Identity().InFleet { // A fleet's cluster holds up only its own keys.
				failing = ours.WaitUntilSyncedOrFailed(ctx) || failing
			}
		}
		if !failing {
			c.WaitForCacheSync(ctx)
		}
	}
}

// cacheAt lets a caller walk the caches while more are added.
func (m *manager) cacheAt(i int) cache.Cache {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i == len(m.caches) {
		return nil
	}
	return m.caches[i]
}

// runnableFailed stops the manager. Once it is stopping anyway, an error cannot
// change the outcome, and is only logged.
func (m *manager) runnableFailed(err error) {
	m.mu.Lock()
	first := !m.stopping && m.failed.Err() == nil
	if first {
		m.fail(err)
	}
	m.mu.Unlock()
	if !first && !errors.Is(err, context.Canceled) {
		m.log.Error(err, "A runnable failed while the manager was stopping")
	}
}
