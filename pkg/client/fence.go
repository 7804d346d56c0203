package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/vane/vane/internal/hooks"
)

// FencedError is the error of a write by a reconcile, or by a runnable of the leader,
// whose replica can no longer be sure of its lease, so that another may have taken over.
// Its field Lease names the lease, and Cause says what happened. Retrying is in vain.
//
// A write that was under way at that moment is cancelled with this error too, and may
// have been stored.
type FencedError = hooks.FencedError

// passFence refuses w if the work that makes it has lost its lease. Otherwise it returns a
// context that ends with the lease, which stops w if it is still waiting to be sent or retried.
func (c *client) passFence(ctx context.Context, w *write) (_ context.Context, release func(), _ error) {
	fence := hooks.FenceFrom(ctx)
	if fence == nil || len(w.dryRun) > 0 {
		return ctx, func() {}, nil
	}
	if err := fence.Check(); err != nil {
		return nil, nil, fmt.Errorf("refusing to %s %s %s: %w", w.Verb, w.Kind.Kind, w.Key, err)
	}
	if w.skipOwnWrites || !c.ownWrites.Reaches(ctx) {
		fence.WroteUnseen(w.Kind.GroupKind())
	}
	open, unbind := fence.Bind(context.Background())
	request, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(open, func() {
		// By now the write may be clean-up after an orderly stop.
		if err := hooks.FenceFrom(ctx).Check(); err != nil {
			cancel(err)
		}
	})
	return request, func() {
		stop()
		unbind()
		cancel(nil)
	}, nil
}

// blameFence adds to the error of a cancelled request that its lease has ended, if so.
func blameFence(ctx context.Context, err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	if fenced := hooks.FenceFrom(ctx).Check(); fenced != nil {
		return fmt.Errorf("%w: %w", err, fenced)
	}
	return err
}
