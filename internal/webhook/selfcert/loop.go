package selfcert

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/backoff"
)

const (
	// resync bounds the harm of a watch that has gone silent, and of a clock that jumps.
	resync = 10 * time.Minute

	// minPause lets a burst of changes become one sync, and slows a fight with
	// something else that writes the same bundles.
	minPause = 100 * time.Millisecond
)

// retryDelay stays within half the propagation time, so that a replica which can only
// poll still follows a renewal.
func (r *Rotator) retryDelay(failures int) time.Duration {
	return backoff.Doubling{First: minPause, Limit: r.policy.propagation() / 2}.Delay(failures)
}

// Load gets the first certificate, and publishes its CA. It retries until ctx ends,
// except for a failure that someone has to fix.
func (r *Rotator) Load(ctx context.Context) error {
	for failures := 0; ; failures++ {
		err := r.sync(ctx)
		if err == nil || errors.Is(err, errNotOurs) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || lacksNamespace(err) {
			return err
		}
		r.report(ctx, err)
		if !backoff.Sleep(ctx, r.retryDelay(failures)) {
			return err
		}
	}
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// Start keeps the certificates current until ctx ends. Whatever fails, the last good
// certificate stays in use. Call it after Load.
func (r *Rotator) Start(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { r.watchObject(ctx, r.secrets.Watch, r.secret.Name, changed) })
	for _, t := range r.targets {
		watches.Go(func() { r.watchObject(ctx, t.client.Watch, t.name, changed) })
	}

	failures := 0
	for pause := resync; backoff.Sleep(ctx, minPause); {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(pause):
		}
		if err := r.sync(ctx); err != nil {
			r.report(ctx, err)
			pause = r.retryDelay(failures)
			failures++
		} else {
			pause, failures = min(time.Until(r.policy.due(r.current, r.published)), resync), 0
		}
		if len(r.current.foreign) > 0 {
			pause = min(pause, r.policy.heartbeat())
		}
	}
	return nil
}

// watchObject signals when the named object may have changed. That includes each attempt to
// watch, so it misses nothing between watches, and polls if it may not watch.
func (r *Rotator) watchObject(ctx context.Context, open func(context.Context, metav1.ListOptions) (watch.Interface, error), name string, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	// A stale start costs only a signal, and a server with an old etcd times out on a fresh one.
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), ResourceVersion: "0"}
	for failures := 0; ; failures++ {
		opened := time.Now()
		watcher, err := open(ctx, options)
		signal()
		if err == nil {
			// The channel closes when ctx ends.
			for range watcher.ResultChan() {
				signal()
			}
			watcher.Stop()
		} else if ctx.Err() == nil {
			r.log.V(1).Info("Can't watch; polling instead", "name", name, "cause", err.Error())
		}
		if time.Since(opened) > time.Minute {
			failures = 0
		}
		if !backoff.Sleep(ctx, r.retryDelay(failures)) {
			return
		}
	}
}

// report logs a failed sync, unless another replica was merely faster.
func (r *Rotator) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		r.log.Error(err, "Could not update the webhook certificates; will retry")
	}
}
