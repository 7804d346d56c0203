package informer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/replica/handover"
)

// handoverPoll is how often a hand-over looks at a store. It is rare and short, and
// a signal would cost every event.
const handoverPoll = 2 * time.Millisecond

const maxReachPause = 15 * time.Second

// everything is the scope of a whole shard.
var everything types.NamespacedName

// Watches returns the informer's watches.
func (inf *Informer) Watches() (watches []handover.Watch) {
	for _, s := range inf.currentShards() {
		watches = append(watches, handoverWatch{s})
	}
	return watches
}

// handoverWatch treats the writes of another replica as writes of ours whose outcome is
// in doubt, so that reads need no second way to wait.
type handoverWatch struct{ *shard }

func (w handoverWatch) Name() string {
	e := w.Endpoint
	var byLabels, byFields string
	if e.Labels != nil {
		byLabels = e.Labels.String()
	}
	if e.Fields != nil {
		byFields = e.Fields.String()
	}
	return handover.WatchName(w.inf.Kind().GroupKind(), e.Server.Address(), e.Namespace, byLabels, byFields)
}

func (w handoverWatch) Written(ctx context.Context) uint64 {
	if !w.health.Load().synced || w.settle(ctx, everything, &patience{strict: true}) != nil {
		return 0
	}
	// Only its event tells the version of a delete.
	if !poll(ctx, func() bool { return !w.store.Unbounded() }) {
		return 0
	}
	// The position itself may be a bookmark's, which other watches reach a minute later.
	version := w.store.Newest()
	if version <= w.store.Delivered() {
		version = store.Version(w.changed.Load())
	}
	// An informer that has stopped may not have heard of the last writes.
	if !version.Ordered() || closed(w.inf.stopped) {
		return 0
	}
	return uint64(version)
}

func (w handoverWatch) Require(version uint64) {
	required := store.Version(version)
	if !required.Ordered() {
		required = 0
	}
	w.store.Doubt(w.store.Begin(everything), everything, required)
}

func (w handoverWatch) CatchUp(ctx context.Context, listAt time.Time) error {
	waiting, cancel := context.WithDeadline(ctx, listAt)
	defer cancel()
	if poll(waiting, func() bool { return len(w.store.Doubts(everything)) == 0 }) {
		return nil
	}
	// A first list may yet make ours needless, and reads wait for it anyway.
	if !w.health.Load().synced || w.hasLeft() {
		return nil
	}
	if err := w.settle(ctx, everything, &patience{strict: true}); err != nil {
		return fmt.Errorf("catching up on %s: %w", w.inf.Kind().Kind, err)
	}
	return nil
}

func (w handoverWatch) Reach(ctx context.Context, version uint64, listAt time.Time) error {
	asked := time.Now()
	shown := func() bool { return w.store.Shows(store.Version(version)) }
	waiting, cancel := context.WithDeadline(ctx, listAt)
	defer cancel()
	if poll(waiting, shown) {
		return nil
	}
	// Doubting the store would hold up every read, so a list that may yet work is tried
	// again. Reads wait for a first list anyway. A crash has every sharded controller ask
	// for a list, and they share it.
	for pause := time.Second; w.health.Load().synced; pause = min(2*pause, maxReachPause) {
		err := w.awaitRefresh(ctx, everything, patience{strict: true, since: asked}, shown)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case errors.Is(err, errOverlaps), errors.Is(err, errStopped):
			w.Require(version)
			return nil
		case reflector.Refused(err):
			w.Require(version)
			return fmt.Errorf("catching up on %s: %w", w.inf.Kind().Kind, w.explain(err))
		case errors.Is(err, errSlow):
			continue
		}
		w.inf.log.Load().Error(err, "Could not catch up with another replica; the new slots wait")
		waiting, cancel := context.WithTimeout(ctx, wait.Jitter(pause, 1))
		reached := poll(waiting, shown)
		if cancel(); reached {
			return nil
		}
	}
	w.Require(version)
	return nil
}

// poll reports whether done came true before ctx ended.
func poll(ctx context.Context, done func() bool) bool {
	for !done() {
		if !backoff.Sleep(ctx, handoverPoll) {
			return false
		}
	}
	return true
}
