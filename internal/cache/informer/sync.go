package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
)

var errStopped = errors.New("its informer has stopped")

func (inf *Informer) errStopped() error {
	return fmt.Errorf("%s can't be read: %w", inf.Kind().Kind, errStopped)
}

// errNotSynced is the error of a wait whose ctx has ended.
func (inf *Informer) errNotSynced(ctx context.Context, detail string) error {
	message := fmt.Sprintf("the cache of %s has not synced%s", inf.Kind().Kind, detail)
	return fmt.Errorf("%w: %w", apierrors.NewTimeoutError(message, 0), ctx.Err())
}

// checkSynced is called, with mu held, when a partition has ceased to be pending.
func (inf *Informer) checkSynced() {
	if closed(inf.synced) || slices.ContainsFunc(inf.Partitions(), func(p *Partition) bool { return p.pending }) {
		return
	}
	close(inf.synced)
	for _, l := range inf.listeners {
		l.backlog.push(entry{reached: l.synced}, nil, nil)
	}
}

// Ready waits until the informer has synced. It fails at once if the server refuses the
// kind, unless that is only in best-effort partitions.
func (inf *Informer) Ready(ctx context.Context) error {
	for {
		set, err := inf.wantedPartitions(ctx)
		if err != nil {
			return err
		}
		for _, p := range set.all {
			if h := p.health.Load(); p.syncsWithout(h.err) || !h.synced && closed(inf.synced) {
				continue
			}
			if err := p.ready(ctx); err != nil && !p.syncsWithout(err) && !p.hasLeft() {
				return err
			}
		}
		if set == inf.partitions.Load() || closed(inf.synced) {
			return inf.WaitFor(ctx, inf.synced)
		}
	}
}

// Await waits until the informer and its present partitions have synced, or it has stopped.
// With orFailed, it doesn't wait for a watch that has failed. It returns false if ctx ends first.
func (inf *Informer) Await(ctx context.Context, orFailed bool) bool {
	if partitioner := inf.opts.Partitioner; partitioner != nil && !partitioner.Await(ctx, inf, orFailed) {
		return false
	}
	set := inf.partitions.Load()
	failed := set == undecided
	for _, p := range set.all {
		for h := p.health.Load(); !h.synced && !p.syncsWithout(h.err) && !p.hasLeft(); h = p.health.Load() {
			if orFailed && h.err != nil {
				failed = true
				break
			}
			select {
			case <-h.changed:
			case <-p.left:
			case <-inf.stopped:
				return true
			case <-ctx.Done():
				return false
			}
		}
	}
	if set != inf.partitions.Load() && !closed(inf.synced) {
		return inf.Await(ctx, orFailed)
	}
	return failed || inf.WaitFor(ctx, inf.synced) == nil || closed(inf.stopped)
}

// WaitFor waits for a step towards the informer's sync. It fails if the informer stops or ctx ends first.
func (inf *Informer) WaitFor(ctx context.Context, step <-chan struct{}) error {
	if closed(step) {
		return nil
	}
	select {
	case <-step:
		return nil
	case <-inf.stopped:
		return inf.errStopped()
	case <-orBackground(ctx).Done():
		return inf.errNotSynced(ctx, "")
	}
}

// orBackground lets a read with a nil context wait, at no cost to the reads that don't.
func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}

// HasSyncedChecker is done when the first list is in the cache.
func (inf *Informer) HasSyncedChecker() toolscache.DoneChecker {
	return checker{"the informer of " + inf.Kind().Kind, inf.synced}
}

type checker struct {
	name string
	done chan struct{}
}

func (c checker) Name() string          { return c.name }
func (c checker) Done() <-chan struct{} { return c.done }
