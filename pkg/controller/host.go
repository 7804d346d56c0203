package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/manager"
)

// hosting is a controller's tie to the manager that runs it.
type hosting struct {
	made    time.Time
	sharded bool
	scope   replica.KeyScope // if it is sharded
	offered replica.Host     // by GetControllerOptions; may be nil

	joining sync.Once
	joinErr error
	group   replica.Shards // if it is sharded
	host    replica.Host   // guarded by the controller's mu; nil until JoinHost
}

var _ replica.Controller = (*controller[int])(nil)

var errNoHost = errors.New("a Sharded controller needs a manager from manager.New, " +
	"and its wrappers must pass on the result of GetControllerOptions, or else the Runnable as it is")

// addTo passes c, as self, to mgr, which may wrap a manager of Vane's, and may wrap c for it.
func (c *controller[request]) addTo(mgr manager.Manager, self manager.Runnable, defaults config.Controller) (err error) {
	c.managed, c.offered = true, defaults.Hooks
	add := func() error { return mgr.Add(self) }
	if c.offered != nil {
		err = c.offered.Adopt(c, add)
	} else if err = add(); err == nil && c.sharded && c.joinedHost() == nil {
		err = errNoHost
	}
	if err != nil {
		names.release(c.name, false)
		return fmt.Errorf("adding controller %q to the manager: %w", c.name, err)
	}
	return nil
}

// Shard implements [replica.Controller].
func (c *controller[request]) Shard(scope replica.KeyScope) { c.sharded, c.scope = true, scope }

// JoinHost implements [replica.Controller].
func (c *controller[request]) JoinHost(h replica.Host, warmsUp bool) error {
	c.joining.Do(func() {
		if c.sharded {
			if c.group, c.joinErr = c.joinShards(h); c.joinErr != nil {
				return
			}
		}
		c.mu.Lock()
		c.host = h
		if c.sourcesCtx == nil {
			h.Starting().Add(1) // until openOnce
		}
		c.mu.Unlock()
		waiting, _ := c.waitingFrom(0)
		for _, src := range waiting {
			c.prepare(src)
		}
		switch {
		case c.sharded: // it runs ahead of the election anyway
		case c.standsBy(h) && c.clusters != nil:
			h.OnEveryReplica("the standby of controller "+c.name, c.clusters.StandBy)
		case c.standsBy(h):
			h.OnEveryReplica("the standby of controller "+c.name, c.standBy)
		case !warmsUp && ptr.Deref(c.options.EnableWarmup, false):
			h.OnEveryReplica("the warm-up of controller "+c.name, c.Warmup)
		}
	})
	return c.joinErr
}

func (c *controller[request]) joinedHost() replica.Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.host
}

// startSharded is the Start of a sharded controller.
func (c *controller[request]) startSharded(ctx context.Context) error {
	err := errNoHost
	// A manager that is running may start it before Adopt has returned.
	h := cmp.Or(c.joinedHost(), c.offered)
	if h != nil {
		err = c.JoinHost(h, true)
	}
	if err == nil && isLeadersWork(ctx, h) {
		c.close()
		err = errors.New("it is Sharded, but was started on the leader only: the Runnable that wraps it must pass on NeedLeaderElection")
	}
	if err != nil {
		return fmt.Errorf("controller %q: %w", c.name, err)
	}
	return c.runSharded(ctx, h.Cluster().Share)
}

// isLeadersWork reports whether ctx has h's own term, and not that of a manager which runs h.
func isLeadersWork(ctx context.Context, h replica.Host) bool {
	term := h.Cluster().Term.Load()
	return term != nil && term.Fence == hooks.TermFrom(ctx).Fence
}

// runUnmanaged makes a controller that was started on the leader part of the leader's work.
// When the term ends first, the controller stays idle until ctx does.
func (c *controller[request]) runUnmanaged(ctx context.Context) error {
	work, done := hooks.FollowTerm(ctx, "the controller "+c.name)
	err := c.runUntil(work)
	done()
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// workInTerm is work within the leadership that ctx tells of, if any. It begins once the
// caches show what the previous leader wrote, and ends with the lease.
func (c *controller[request]) workInTerm(ctx context.Context) {
	term := hooks.TermFrom(ctx)
	ctx, release := term.Fence.Bind(ctx)
	defer release()
	if term.CaughtUp != nil {
		select {
		case <-term.CaughtUp:
		case <-ctx.Done():
		}
	}
	c.work(ctx, term.Fence)
}
