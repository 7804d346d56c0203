package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/vane/vane/internal/run"
)

// FencedError is the error of a write in a reconcile whose replica can no longer be
// sure of its lease, so that another may have taken over. Its field Lease names the
// lease, and Cause says what happened. Retrying is in vain.
//
// A write that was under way at that moment is cancelled with this error too, and may
// have been stored.
type FencedError = run.FencedError

// passFence refuses w if its reconcile has lost its lease. Otherwise it returns a context
// that ends with the lease, which stops w if it is still waiting to be sent or retried.
func (c *client) passFence(ctx context.Context, w *write) (_ context.Context, release func(), _ error) {
	record := run.From(ctx)
	if record == nil || record.Fence == nil || len(w.dryRun) > 0 {
		return ctx, func() {}, nil
	}
	if err := record.Fence.Check(); err != nil {
		return nil, nil, fmt.Errorf("refusing to %s %s %s: %w", w.Verb, w.Kind.Kind, w.Key, err)
	}
	if w.skipOwnWrites || c.ownWrites.Empty() {
		record.Fence.WroteUnseen(w.Kind.GroupKind())
	}
	ctx, release = record.Fence.Bind(ctx)
	return ctx, release, nil
}

// blameFence adds to the error of a cancelled request that its lease has ended, if so.
func blameFence(ctx context.Context, err error) error {
	record := run.From(ctx)
	if record == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	if fenced := record.Fence.Check(); fenced != nil {
		return fmt.Errorf("%w: %w", err, fenced)
	}
	return err
}
