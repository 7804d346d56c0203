package source

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/redeliver"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const defaultBufferSize = 1024

// ChannelOpt adjusts a [Channel].
type ChannelOpt[object any, request comparable] func(*channel[object, request])

// WithPredicates filters a channel's events.
func WithPredicates[object any, request comparable](p ...predicate.TypedPredicate[object]) ChannelOpt[object, request] {
	return func(c *channel[object, request]) { c.predicates = append(c.predicates, p...) }
}

// WithBufferSize sets how many events may wait for the handler before senders
// block. The default is 1024.
func WithBufferSize[object any, request comparable](bufferSize int) ChannelOpt[object, request] {
	return func(c *channel[object, request]) { c.bufferSize = bufferSize }
}

// Channel is [TypedChannel] for the usual keys.
func Channel[object any](
	source <-chan event.TypedGenericEvent[object],
	handler handler.TypedEventHandler[object, reconcile.Request],
	opts ...ChannelOpt[object, reconcile.Request],
) Source {
	return TypedChannel(source, handler, opts...)
}

// TypedChannel returns a source of the events that are sent on a channel, until it
// is closed. If several controllers watch the one source, each gets every event
// that is sent after it has started.
func TypedChannel[object any, request comparable](
	source <-chan event.TypedGenericEvent[object],
	handler handler.TypedEventHandler[object, request],
	opts ...ChannelOpt[object, request],
) TypedSource[request] {
	c := &channel[object, request]{
		input: source, handler: handler, bufferSize: defaultBufferSize,
		reading: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

type channel[object any, request comparable] struct {
	input      <-chan event.TypedGenericEvent[object]
	handler    handler.TypedEventHandler[object, request]
	predicates []predicate.TypedPredicate[object]
	bufferSize int

	// reading is held by the subscriber that reads input on behalf of all.
	// When it stops, another takes over.
	reading chan struct{}
	closed  chan struct{} // closed, by the holder of reading, once input is

	mu          sync.Mutex
	subscribers []subscriber[object] // replaced, never changed in place
}

type subscriber[object any] struct {
	buffer  chan event.TypedGenericEvent[object]
	stopped <-chan struct{}
}

func (c *channel[object, request]) String() string {
	return fmt.Sprintf("channel source: %p", c)
}

// Describe implements [schedule.Describer].
func (*channel[object, request]) Describe() schedule.Source {
	return schedule.Source{Name: "source.Channel"}
}

func (c *channel[object, request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[request]) error {
	if c.input == nil {
		return errors.New("source.Channel needs a channel that is not nil")
	}
	if c.bufferSize < 0 {
		return fmt.Errorf("source.Channel was given the negative buffer size %d", c.bufferSize)
	}
	if err := checkHandling(c.handler, c.predicates); err != nil {
		return fmt.Errorf("source.Channel %w", err)
	}
	ctx, controller := link.Open(ctx, queue)
	s := subscriber[object]{buffer: make(chan event.TypedGenericEvent[object], c.bufferSize), stopped: ctx.Done()}
	c.mu.Lock()
	c.subscribers = append(slices.Clip(c.subscribers), s)
	c.mu.Unlock()

	controller.Go(func() { c.read(ctx) })
	controller.Go(func() {
		defer c.unsubscribe(s)
		c.consume(ctx, controller, s, queue)
	})
	return nil
}

func (c *channel[object, request]) unsubscribe(s subscriber[object]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers = slices.DeleteFunc(slices.Clone(c.subscribers), func(other subscriber[object]) bool { return other == s })
}

// read waits for its turn, and then copies input to all subscribers until ctx ends.
func (c *channel[object, request]) read(ctx context.Context) {
	select {
	case c.reading <- struct{}{}:
	case <-c.closed:
		return
	case <-ctx.Done():
		return
	}
	for ctx.Err() == nil {
		select {
		case e, open := <-c.input:
			if !open {
				close(c.closed) // reading is never released, so this happens once
				return
			}
			c.broadcast(e)
		case <-ctx.Done():
		}
	}
	<-c.reading
}

func (c *channel[object, request]) broadcast(e event.TypedGenericEvent[object]) {
	c.mu.Lock()
	subscribers := c.subscribers
	c.mu.Unlock()
	for _, s := range subscribers {
		select {
		case s.buffer <- e:
		case <-s.stopped:
		}
	}
}

func (c *channel[object, request]) consume(ctx context.Context, controller *link.Link, s subscriber[object], queue workqueue.TypedRateLimitingInterface[request]) {
	events := redeliver.New(ctx, redeliver.Handler[any, event.TypedGenericEvent[object]]{
		Handle: link.Guard(ctx, controller, func(e event.TypedGenericEvent[object]) {
			if firstToRefuse(c.predicates, false, predicate.TypedPredicate[object].Generic, e) == none {
				handlerQueue, done := link.Handling(controller, queue, schedule.Cause{}, nil)
				defer done()
				c.handler.Generic(ctx, e, handlerQueue)
			}
		}),
		Key: func(e event.TypedGenericEvent[object]) any { return identity(e.Object) },
		OnPanic: func(e event.TypedGenericEvent[object], p redeliver.Panic) {
			key, _ := identity(e.Object).(types.NamespacedName)
			reportPanic(ctx, "generic", key, p)
		},
	})
	for {
		select {
		case e := <-s.buffer:
			events.Deliver(e)
		case <-c.closed:
			for len(s.buffer) > 0 {
				events.Deliver(<-s.buffer)
			}
			return
		case <-ctx.Done():
			return
		}
	}
}

// identity returns a comparable value that is equal for events that must stay in
// order. Values that have none are independent of each other.
func identity[object any](value object) any {
	if nilable.IsNil(value) {
		return nil
	}
	if obj, ok := any(value).(client.Object); ok {
		return client.ObjectKeyFromObject(obj)
	}
	if v := reflect.ValueOf(value); v.Comparable() && v.Equal(v) { // NaN is no key
		return value
	}
	return new(byte)
}
