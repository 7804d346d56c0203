package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/log"
)

// listenTo registers l with informer. A controller can then have the informer's objects
// delivered again: after it has lost events, or when it takes over their keys.
func (l *listener) listenTo(informer cache.Informer) (toolscache.ResourceEventHandlerRegistration, error) {
	var (
		registering  sync.WaitGroup
		registered   bool
		registration toolscache.ResourceEventHandlerRegistration
	)
	registering.Add(1)
	defer registering.Done()
	// The offer comes first, so that no event is missed by both.
	l.controller.Replays.Offer(l.ctx, func(ctx context.Context, number uint32) error {
		registering.Wait()
		if !registered {
			return nil
		}
		if own, ok := registration.(change.Replayer); ok {
			own.Replay(ctx, number)
			return nil
		}
		return l.replayBeside(ctx, informer, number)
	})
	registration, err := informer.AddEventHandler(l)
	registered = err == nil
	return registration, err
}

// replayBeside serves another library's informer, through a second registration. Its
// creates are not in order with the events of the first.
func (l *listener) replayBeside(ctx context.Context, informer cache.Informer, number uint32) error {
	if informer.IsStopped() {
		return nil
	}
	synced := informer.HasSynced()
	registration, err := informer.AddEventHandler(&listener{ctx: l.ctx, events: replayed{l.events, number}})
	if err != nil {
		return fmt.Errorf("registering with the informer: %w", err)
	}
	finish := func() {
		// An informer that is removed meanwhile never finishes the list, and tells nobody.
		for listed := false; !listed && ctx.Err() == nil && !informer.IsStopped(); {
			waiting, cancel := context.WithTimeout(ctx, time.Second)
			listed = awaitInitialList(waiting, informer, registration)
			cancel()
		}
		if err := informer.RemoveEventHandler(registration); err != nil {
			log.FromContext(l.ctx).Error(err, "Failed to remove a finished replay from its informer")
		}
	}
	if synced {
		finish()
	} else {
		go finish() // A kind that can't be listed must not hold up the others.
	}
	return nil
}

// deliverer is where a listener sends its events.
type deliverer interface{ Deliver(change.Event) }

// replayed passes on only an initial list. Later changes reach the first listener anyway.
type replayed struct {
	deliverer
	number uint32
}

func (r replayed) Deliver(e change.Event) {
	if e.InitialList {
		e.Replay = r.number
		r.deliverer.Deliver(e)
	}
}
