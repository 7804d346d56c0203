package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	if closed(inf.synced) || slices.ContainsFunc(inf.Partitions(), func(s *Partition) bool { return s.pending }) {
		return
	}
	close(inf.synced)
	for _, l := range inf.listeners {
		l.backlog.push(entry{reached: l.synced}, nil, nil)
	}
}

// Ready waits until the informer has synced. It fails at once if the server refuses
// the kind, unless that is only in selected namespaces.
func (inf *Informer) Ready(ctx context.Context) error {
	for {
		set := inf.partitions.Load()
		if inf.opts.Namespaces != nil {
			var err error
			if set, err = inf.selection(ctx); err != nil {
				return err
			}
		}
		for _, s := range set.all {
			if h := s.health.Load(); s.excused(h.err) || !h.synced && closed(inf.synced) {
				continue
			}
			if err := s.ready(ctx); err != nil && !s.excused(err) && !s.hasLeft() {
				return err
			}
		}
		if !closed(set.replaced) || closed(inf.synced) {
			return inf.waitFor(ctx, inf.synced)
		}
	}
}

// Await waits until the informer has synced or stopped, or also until each of its
// unsynced watches has failed. It returns false if ctx ends first.
func (inf *Informer) Await(ctx context.Context, orFailed bool) bool {
	if namespaces := inf.opts.Namespaces; namespaces != nil {
		if !namespaces.source.Await(ctx, orFailed) {
			return false
		}
		if !closed(namespaces.source.synced) {
			return true
		}
		if _, err := inf.catchUp(ctx); err != nil {
			return errors.Is(err, errStopped)
		}
	}
	set, failed := inf.partitions.Load(), false
	for _, s := range set.all {
		for h := s.health.Load(); !h.synced && !s.excused(h.err) && !s.hasLeft(); h = s.health.Load() {
			if orFailed && h.err != nil {
				failed = true
				break
			}
			select {
			case <-h.changed:
			case <-s.left:
			case <-inf.stopped:
				return true
			case <-ctx.Done():
				return false
			}
		}
	}
	if closed(set.replaced) && !closed(inf.synced) {
		return inf.Await(ctx, orFailed)
	}
	return failed || inf.waitFor(ctx, inf.synced) == nil || closed(inf.stopped)
}

// waitFor waits for a step towards the informer's sync.
func (inf *Informer) waitFor(ctx context.Context, step <-chan struct{}) error {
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
