package selfcert

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/backoff"
)

const (
	// resync bounds the harm of a watch that has gone silent, and of a clock that jumps.
	resync = 10 * time.Minute

	// minPause lets a burst of changes become one pass, and slows a fight with
	// something else that writes the same bundles.
	minPause = 100 * time.Millisecond
)

// backoff stays within half the settling time, so that a replica which can only poll
// still follows a renewal.
func (k *Keeper) backoff() wait.DelayFunc {
	return wait.Backoff{Duration: minPause, Factor: 2, Jitter: 0.2, Steps: 16, Cap: k.policy.settle() / 2}.DelayFunc()
}

// Load gets the first certificate, and publishes its CA. It retries until ctx ends,
// except for a failure that someone has to mend.
func (k *Keeper) Load(ctx context.Context) error {
	for delay := k.backoff(); ; {
		err := k.pass(ctx)
		if err == nil || errors.Is(err, errNotOurs) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || lacksNamespace(err) {
			return err
		}
		k.report(ctx, err)
		if !backoff.Sleep(ctx, delay()) {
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
func (k *Keeper) Start(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { k.follow(ctx, k.secrets.Watch, k.secret.Name, changed) })
	for _, t := range k.targets {
		watches.Go(func() { k.follow(ctx, t.client.Watch, t.name, changed) })
	}

	delay := k.backoff()
	for pause := resync; backoff.Sleep(ctx, minPause); {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(pause):
		}
		if err := k.pass(ctx); err != nil {
			k.report(ctx, err)
			pause = delay()
		} else {
			pause, delay = min(time.Until(k.policy.due(k.held, k.published)), resync), k.backoff()
		}
		if len(k.held.foreign) > 0 {
			pause = min(pause, k.policy.heartbeat())
		}
	}
	return nil
}

// follow signals when the named object may have changed. That includes each attempt to
// watch, so it misses nothing between watches, and polls if it may not watch.
func (k *Keeper) follow(ctx context.Context, open func(context.Context, metav1.ListOptions) (watch.Interface, error), name string, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	// A stale start costs only a signal, and a server with an old etcd times out on a fresh one.
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), ResourceVersion: "0"}
	for delay := k.backoff(); ; {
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
			k.log.V(1).Info("Can't watch; polling instead", "name", name, "cause", err.Error())
		}
		if time.Since(opened) > time.Minute {
			delay = k.backoff()
		}
		if !backoff.Sleep(ctx, delay()) {
			return
		}
	}
}

// report logs a failed pass, unless another replica was merely faster.
func (k *Keeper) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		k.log.Error(err, "Could not update the webhook certificates; will retry")
	}
}
