package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/cache/change"
)

// Replays lets a controller have its informer sources go over their objects again, so
// that it need not remember a key for each. The zero value is ready, and safe for
// concurrent use.
type Replays struct {
	mu      sync.Mutex
	offered map[*Replay]struct{}

	// One call of MakeUp runs at a time, and one waits.
	running sync.Mutex
	waiting atomic.Bool
}

// Replay gives a handler a create for each cached object.
type Replay func(context.Context, change.Replay) error

// Offer adds replay, until ctx ends.
func (r *Replays) Offer(ctx context.Context, replay Replay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.offered == nil {
		r.offered = map[*Replay]struct{}{}
	}
	r.offered[&replay] = struct{}{}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.offered, &replay)
	})
}

// MakeUp runs all replays with the number zero, as after a restart. That wakes the keys which
// lost events would have. It logs a failure to ctx's logger.
func (r *Replays) MakeUp(ctx context.Context) {
	if r.waiting.Swap(true) {
		return
	}
	r.running.Lock()
	defer r.running.Unlock()
	r.waiting.Store(false)
	if err := r.Run(ctx, change.Replay{}); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Could not go over the cached objects to make up for lost events")
	}
}

// Run runs all replays side by side, and waits for them.
func (r *Replays) Run(ctx context.Context, request change.Replay) error {
	r.mu.Lock()
	replays := slices.Collect(maps.Keys(r.offered))
	r.mu.Unlock()
	failures := make([]error, len(replays))
	var running sync.WaitGroup
	for i, replay := range replays {
		running.Go(func() { failures[i] = (*replay)(ctx, request) })
	}
	running.Wait()
	return errors.Join(failures...)
}
