package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client"
)

// patience limits each wait. A real cluster may have an image to pull.
const patience = 3 * time.Minute

// tour is what the steps share.
type tour struct {
	began       time.Time
	abort       context.CancelFunc
	config      *rest.Config
	client      client.Client // straight to the server, as kubectl would go
	namespace   string
	local       bool   // the cluster is thrown away at the end
	webhookPort int    // of a local cluster
	inspector   string // its address, with --stay
	undo        []func(context.Context) error
}

func (t *tour) heading(text string) { fmt.Printf("\n%s\n", text) }

func (t *tour) say(format string, args ...any) {
	fmt.Printf("%7.1fs  %s\n", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
}

// await polls until check returns nil. Its error says what is still missing.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	var missing error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if ctx.Err() == nil {
			missing = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, missing))
	}
	return nil
}

// cleanUp undoes the set-up, newest first.
func (t *tour) cleanUp() error {
	var errs []error
	for _, undo := range slices.Backward(t.undo) {
		errs = append(errs, undo(context.Background()))
	}
	return errors.Join(errs...)
}

// removeLater has cleanUp delete obj from a cluster that outlives the tour.
func (t *tour) removeLater(obj client.Object) {
	if t.local {
		return
	}
	t.undo = append(t.undo, func(ctx context.Context) error {
		if err := t.client.Delete(ctx, obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return t.awaitRemoval(ctx, obj)
	})
}

func (t *tour) read(ctx context.Context, obj client.Object) error {
	return t.client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func (t *tour) awaitRemoval(ctx context.Context, obj client.Object) error {
	return await(ctx, fmt.Sprintf("the removal of %T %s", obj, obj.GetName()), func(ctx context.Context) error {
		if err := t.read(ctx, obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it still exists, with finalizers %q", obj.GetFinalizers())
	})
}
