package change

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Replays lets a controller have its informer sources go over their objects again, so
// that it need not remember a key for each. The zero value is ready, and safe for
// concurrent use.
type Replays struct {
	mu      sync.Mutex
	offered map[*Replay]struct{}

	// One call of ReplayAll runs at a time, and one waits.
	running sync.Mutex
	waiting atomic.Bool
}

// Replay gives a handler a create for each cached object, marked with the number.
type Replay func(ctx context.Context, number uint32) error

// Replayer is a handler's registration with one of Vane's informers.
type Replayer interface {
	// Replay is a Replay in order with the handler's other events. It returns when the
	// handler has had it, or has been removed, or ctx has ended.
	Replay(ctx context.Context, number uint32)
}

type replaysKey struct{}

// Into returns a context for sources whose replays r is to collect.
func (r *Replays) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, replaysKey{}, r)
}

// OfferReplay adds replay, until ctx ends, to the Replays of ctx if it has any.
func OfferReplay(ctx context.Context, replay Replay) {
	r, ok := ctx.Value(replaysKey{}).(*Replays)
	if !ok {
		return
	}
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

// ReplayAll runs the Replays of ctx, if it has any, with the number zero.
func ReplayAll(ctx context.Context) error {
	r, ok := ctx.Value(replaysKey{}).(*Replays)
	if !ok || r.waiting.Swap(true) {
		return nil
	}
	r.running.Lock()
	defer r.running.Unlock()
	r.waiting.Store(false)
	return r.Run(ctx, 0)
}

// Run runs all replays side by side, and waits for them.
func (r *Replays) Run(ctx context.Context, number uint32) error {
	r.mu.Lock()
	replays := slices.Collect(maps.Keys(r.offered))
	r.mu.Unlock()
	failures := make([]error, len(replays))
	var running sync.WaitGroup
	for i, replay := range replays {
		running.Go(func() { failures[i] = (*replay)(ctx, number) })
	}
	running.Wait()
	return errors.Join(failures...)
}
