package informer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
)

// storePoll is how often the functions here look at a store. They are called rarely, and
// a signal would cost every event.
const storePoll = 2 * time.Millisecond

// reachDelay is how long Reach waits for the watch after a list has failed.
var reachDelay = backoff.Doubling{First: time.Second, Limit: 15 * time.Second}

// Written returns the version that the same partition in another process must reach, to show
// every write that this one was told of. It returns zero if it can't find one before ctx ends.
func (p *Partition) Written(ctx context.Context) uint64 {
	// A split partition hears nothing of the writes in other namespaces.
	if p.unwatched || p.inf.Split() || !p.holds("") || !p.health.Load().synced || p.refreshInvalid(ctx, store.Everything, &readWait{strict: true}) != nil {
		return 0
	}
	// Only its event tells the version of a delete.
	if !poll(ctx, func() bool { return !p.store.NeedsExpiry() }) {
		return 0
	}
	// The delivered version may be a bookmark's, which other watches reach only a minute later.
	version := p.store.Newest()
	if version <= p.store.Delivered() {
		version = store.Version(p.changed.Load())
	}
	// An informer that has stopped may not have heard of the last writes.
	if !version.Ordered() || closed(p.inf.stopped) {
		return 0
	}
	return uint64(version)
}

// Require makes reads show at least the given version or, given zero, the server's present
// state. It doesn't block: as after a write whose response was lost, a read that comes too
// early asks the server. So does the next read of each of its names, of which the version says nothing.
func (p *Partition) Require(version uint64) {
	p.doubtNames()
	if p.unwatched {
		return
	}
	required := store.Version(version)
	if !required.Ordered() {
		required = store.NoVersion
	}
	p.require(store.Everything, required)
}

// unknownDoubt is a split's doubt until the server has been asked for its version.
const unknownDoubt = math.MaxUint64

// Succeed is Require for a new leader. A split partition has no version from the last one, and a list would hold
// up the sharded controllers, which don't need it. So only other reads go to the server, until the watch has caught up.
func (p *Partition) Succeed(version uint64) {
	if p.split != nil {
		p.inf.mu.Lock()
		defer p.inf.mu.Unlock()
		if p.inf.Split() {
			p.doubtNames()
			p.split.doubt.Store(unknownDoubt)
			return
		}
	}
	p.Require(version)
}

// boundDoubt finds the version at which the doubt of Succeed ends.
func (p *Partition) boundDoubt(ctx context.Context) error {
	if p.split == nil || p.split.doubt.Load() != unknownDoubt {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keyTimeout)
	defer cancel()
	head, err := p.Endpoint.Head(ctx)
	if err != nil {
		return err
	}
	var until store.Version // versions that can't be ordered don't catch up
	if version := store.ParseVersion(head); version.Ordered() {
		until = version
	}
	p.split.doubt.CompareAndSwap(unknownDoubt, uint64(until))
	return nil
}

// endDoubt turns the doubt into a Require, when the kind becomes whole. The caller holds the informer's mu.
func (p *Partition) endDoubt() {
	if doubt := p.split.doubt.Load(); doubt > uint64(p.store.Delivered()) {
		p.Require(doubt)
		p.inf.moves.Add(1) // a read that is under way may have seen neither
	}
	p.split.doubt.Store(0)
}

func (p *Partition) require(scope store.Scope, version store.Version) {
	p.store.Invalidate(p.store.Begin(scope), scope, version)
}

// CatchUp does ahead of reads what Require has left for them. It waits for the watch until
// listAt, and then lists. After an error, reads still are never stale.
func (p *Partition) CatchUp(ctx context.Context, listAt time.Time) error {
	if err := p.boundDoubt(ctx); err != nil {
		return fmt.Errorf("catching up on %s: %w", p.inf.Kind().Kind, err)
	}
	if pollUntil(ctx, listAt, func() bool { return len(p.store.Invalidated(store.Everything)) == 0 }) {
		return nil
	}
	// A first list may yet make ours needless, and reads wait for it anyway.
	if !p.health.Load().synced || p.hasLeft() {
		return nil
	}
	if err := p.refreshInvalid(ctx, store.Everything, &readWait{strict: true}); err != nil {
		return fmt.Errorf("catching up on %s: %w", p.inf.Kind().Kind, err)
	}
	return nil
}

// Reach is Require and CatchUp in one, but holds up no read meanwhile. It tells retrying of
// each failed list that it is going to repeat.
func (p *Partition) Reach(ctx context.Context, version uint64, listAt time.Time, retrying func(error)) error {
	p.doubtNames()
	if p.unwatched || p.inf.Split() { // which has just listed the new slots
		return nil
	}
	asked := time.Now()
	shown := func() bool { return p.store.Shows(store.Version(version)) }
	if pollUntil(ctx, listAt, shown) {
		return nil
	}
	// Invalidating the store would hold up every read, so a list that may yet work is tried
	// again. Reads wait for a first list anyway. Concurrent callers share one list.
	for failures := 0; p.health.Load().synced; failures++ {
		err := p.awaitRefresh(ctx, store.Everything, readWait{strict: true, since: asked}, shown)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errOverlaps), errors.Is(err, errStopped):
			p.Require(version)
			return nil
		case reflector.Refused(err):
			p.Require(version)
			return fmt.Errorf("catching up on %s: %w", p.inf.Kind().Kind, p.explain(err))
		case errors.Is(err, errSlow):
			continue
		}
		retrying(err)
		if pollUntil(ctx, time.Now().Add(wait.Jitter(reachDelay.Delay(failures), 1)), shown) {
			return nil
		}
	}
	p.Require(version)
	return nil
}

// poll reports whether done came true before ctx ended.
func poll(ctx context.Context, done func() bool) bool {
	return wait.PollUntilContextCancel(ctx, storePoll, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}

func pollUntil(ctx context.Context, deadline time.Time, done func() bool) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return poll(ctx, done)
}
