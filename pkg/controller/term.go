package controller

import (
	"context"

	"github.com/vane/vane/internal/run"
)

// workInTerm is work within the leadership that ctx tells of, if any. It begins once the
// caches show what the previous leader wrote, and ends with the lease.
func (c *controller[request]) workInTerm(ctx context.Context) {
	term := run.TermFrom(ctx)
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
