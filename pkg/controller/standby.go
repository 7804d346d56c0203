package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/pkg/source"
)

// A standby looks again, at growing intervals, for sources that were added late and for
// kinds that the server lacked.
const (
	firstWarmPause = 50 * time.Millisecond
	maxWarmPause   = 10 * time.Second
)

// StandBy implements [handover.Standby], for a controller that leaves EnableWarmup unset.
func (c *controller[request]) StandBy(ctx context.Context, covers handover.Covers) {
	if c.options.EnableWarmup != nil || !c.NeedLeaderElection() {
		return
	}
	var cold []source.TypedSource[request]
	for seen, pause := 0, firstWarmPause; ; pause = min(2*pause, maxWarmPause) {
		added, standing := c.waitingFrom(seen)
		if !standing {
			return
		}
		for _, src := range added {
			err := warm(ctx, src, covers)
			if err == nil || ctx.Err() != nil {
				continue
			}
			if cold = append(cold, src); !errors.Is(err, handover.ErrNotYet) {
				c.log.Info("Can't fill a cache ahead of the election yet; will keep trying", "source", describe(src), "error", err)
			}
		}
		seen += len(added)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		cold = slices.DeleteFunc(cold, func(src source.TypedSource[request]) bool { return warm(ctx, src, covers) == nil })
	}
}

// waitingFrom returns the sources after the first n, unless the controller has started.
func (c *controller[request]) waitingFrom(n int) (_ []source.TypedSource[request], standing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started {
		return nil, false
	}
	return slices.Clone(c.waiting[n:]), true
}

func warm[request comparable](ctx context.Context, src source.TypedSource[request], covers handover.Covers) error {
	if w, ok := src.(handover.Warmer); ok {
		return w.Warm(ctx, covers)
	}
	return nil
}
