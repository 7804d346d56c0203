package controller

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/source"
)

// warmRetries paces a standby's looks for sources that were added late, and for kinds
// that the server lacked.
var warmRetries = backoff.Doubling{First: 50 * time.Millisecond, Limit: 10 * time.Second}

// standsBy reports whether h, which may be nil, has the controller fill its caches while it waits to be elected.
func (c *controller[request]) standsBy(h replica.Host) bool {
	return h != nil && h.Elects() && c.NeedLeaderElection() && c.options.EnableWarmup == nil
}

// wantsWarmth reports whether the controller waits for an election, and may prepare meanwhile.
func (c *controller[request]) wantsWarmth() bool {
	return c.NeedLeaderElection() && ptr.Deref(c.options.EnableWarmup, true)
}

// prepare decides who fills the cache of a source on a standby: the controller if it can see
// the source, else the manager, or nobody if EnableWarmup is false. It may be called again.
func (c *controller[request]) prepare(src source.TypedSource[request]) {
	h := c.joinedHost()
	own, visible := src.(replica.Source)
	if visible && (h != nil || c.managed || !c.wantsWarmth()) {
		own.Claim()
	}
	if visible && c.standsBy(h) {
		own.Locate() // now, while the caches have not started
	}
	if visible && h != nil && h.Cluster().Share != nil && !c.sharded {
		// Every replica says so, elected or not. Sharded controllers then know that all get the kind's events.
		if answer := own.Locate(); answer != nil {
			answer.Cache.KeepWhole(answer.Object)
		}
	}
	if h != nil && isOpaque(src) && c.NeedLeaderElection() {
		h.AddOpaqueSource(c.wantsWarmth())
	}
}

// isOpaque reports whether src is the program's own, and so may have others inside.
func isOpaque[request comparable](src source.TypedSource[request]) bool {
	switch src.(type) {
	case schedule.Describer, *source.TypedInformer[client.Object, request]:
		return false
	}
	return true
}

// standBy keeps the caches of the sources filled, until the controller is started or ctx ends.
func (c *controller[request]) standBy(ctx context.Context) error {
	var cold []replica.Source
	for seen, attempt := 0, 0; ; attempt++ {
		added, standing := c.waitingFrom(seen)
		if !standing {
			return nil
		}
		seen += len(added)
		cold = slices.DeleteFunc(cold, func(own replica.Source) bool {
			done, _ := own.Warm(ctx) // its first failure was logged
			return done
		})
		for _, src := range added {
			if own := c.warmable(src); own != nil && !c.warm(ctx, own, describe(src)) {
				cold = append(cold, own)
			}
		}
		if !backoff.Sleep(ctx, warmRetries.Delay(attempt)) {
			return nil
		}
	}
}

func (c *controller[request]) warm(ctx context.Context, own replica.Source, name string) (done bool) {
	done, err := own.Warm(ctx)
	if err != nil && ctx.Err() == nil {
		c.log.Info("Can't fill a cache ahead of the election yet; will keep trying", "source", name, "error", err)
	}
	return done
}

// warmable returns src if its cache will catch up with the leader at a hand-over. Any other
// must not be filled early, since only a list after the election keeps it from being stale.
func (c *controller[request]) warmable(src source.TypedSource[request]) replica.Source {
	caches := c.joinedHost().Cluster().Caches()
	own, visible := src.(replica.Source)
	switch {
	case visible:
		if answer := own.Locate(); answer != nil && slices.Contains(caches, answer.Cache) {
			return own
		}
		if len(caches) > 0 { // otherwise the manager has said so
			c.log.Info("Warning: a source reads from no cache of Vane's that the manager runs; this replica will list after it is elected", "source", describe(src))
		}
	default:
		c.reportIfOpaque(src, caches)
	}
	return nil
}

// reportIfOpaque logs a source of the program's own, unless the manager is filling a cache that it may use.
func (c *controller[request]) reportIfOpaque(src source.TypedSource[request], caches []hooks.Cache) {
	if isOpaque(src) && !slices.ContainsFunc(caches, hooks.Cache.Expects) {
		c.log.Info("A standby can't tell what a source reads. If it has a source.Kind that is made late or is on a wrapped cache, "+
			"that kind is listed after the election, unless EnableWarmup is true", "source", describe(src))
	}
}

// reportColdStart is called by Start. It logs if a wrapper has hidden the controller from
// the manager, so that its sources or its caches were not ready when it was elected.
func (c *controller[request]) reportColdStart(ctx context.Context) {
	term := hooks.TermFrom(ctx)
	c.mu.Lock()
	hidden, waiting := c.host == nil && c.sourcesCtx == nil, slices.Clone(c.waiting)
	c.mu.Unlock()
	if !hidden || !c.wantsWarmth() || !c.made.Before(term.Began) {
		return
	}
	unexpected := func(src source.TypedSource[request]) bool {
		own, visible := src.(replica.Source)
		return visible && !own.Claim()
	}
	if c.options.EnableWarmup != nil {
		c.log.Error(nil, "EnableWarmup is true, but the sources start only now: the Runnable that wraps the controller must pass on Warmup")
	} else if slices.ContainsFunc(waiting, unexpected) {
		c.log.Info("Warning: the controller's caches were not filled ahead of the election, since it reached the manager in a wrapper")
	} else if manager := hooks.ClusterFrom(ctx); manager != nil {
		for _, src := range waiting {
			c.reportIfOpaque(src, manager.Caches())
		}
	}
}

// waitingFrom returns the sources after the first n, unless the controller has started them.
func (c *controller[request]) waitingFrom(n int) (_ []source.TypedSource[request], standing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started || c.sourcesCtx != nil {
		return nil, false
	}
	return slices.Clone(c.waiting[n:]), true
}
