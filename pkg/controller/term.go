package controller

import (
	"context"

	"github.com/vane/vane/internal/hooks"
)

// runUnmanaged makes a controller that was started on the leader part of the leader's work.
// When the term ends first, the controller stays idle until ctx does.
func (c *controller[request]) runUnmanaged(ctx context.Context) error {
	work, done := hooks.FollowTerm(ctx, "the controller "+c.name)
	err := c.runUntil(work)
	if done(); err == nil {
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
