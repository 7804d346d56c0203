// Package redeliver calls an event handler that may panic, and calls it again
// later with the events on which it did.
package redeliver

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/shrink"
)

const (
	// maxAttempts, about seven minutes' worth, is how often an event is tried.
	maxAttempts = 20
	// maxBlockingAttempts, about five seconds' worth, applies instead while later
	// events of the key wait: one of those may be the edit that mends the object.
	maxBlockingAttempts = 10
	// maxBacklog is how many events one key may hold.
	maxBacklog = 128
)

var delays = backoff.Doubling{First: 10 * time.Millisecond, Limit: time.Minute}

// Panic describes one failed delivery.
type Panic struct {
	Value   any // what was passed to panic
	Stack   []byte
	Attempt int // 1 for the first delivery of the event
	// GivenUp says that the event won't be delivered again.
	GivenUp bool
}

// Handler is where events go. No two calls of its functions overlap.
type Handler[K comparable, E any] struct {
	// Handle takes an event, and may panic.
	Handle func(E)
	// Key names the events that must stay in order. It is called only after a panic.
	Key func(E) K
	// OnPanic is told of each panic of Handle.
	OnPanic func(E, Panic)

	// Keep, if set, returns an event in a form that is cheap to hold.
	Keep func(E) E
	// MakeUp, if set, is given a key's last event if that or an earlier one was given up.
	// It may return one that makes up for the loss, which is tried until another comes.
	MakeUp func(E) (E, bool)
}

// Deliverer passes events to a handler. After a panic it tries that event again
// with back-off, and keeps later events of the same key behind it. Other keys
// are not held up. It gives up on an event that keeps panicking, and says so.
type Deliverer[K comparable, E any] struct {
	ctx     context.Context
	handler Handler[K, E]

	mu       sync.Mutex // held during calls of the handler
	backlogs shrink.Map[K, *backlog[E]]
}

// backlog is what one key has waiting. events is never empty, and the first
// of them has panicked as many times as attempts says.
type backlog[E any] struct {
	events   []E
	attempts int
	timer    *time.Timer
	lost     bool // an event was given up, and nothing has made up for it
	makingUp bool // the first event is from MakeUp
}

// New returns a Deliverer that works until ctx ends, and then drops what it holds.
func New[K comparable, E any](ctx context.Context, handler Handler[K, E]) *Deliverer[K, E] {
	d := &Deliverer[K, E]{ctx: ctx, handler: handler}
	context.AfterFunc(ctx, d.dropAll)
	return d
}

// Changes returns a Deliverer of an informer's events. After it has given up on one, it
// delivers the object's latest version as a create.
func Changes(ctx context.Context, handle func(change.Event), onPanic func(change.Event, Panic)) *Deliverer[types.NamespacedName, change.Event] {
	return New(ctx, Handler[types.NamespacedName, change.Event]{
		Handle: handle, OnPanic: onPanic,
		Key:  func(e change.Event) types.NamespacedName { return e.Latest().Key() },
		Keep: change.Event.Undecoded, MakeUp: change.Event.AsCreate,
	})
}

// Deliver calls the handler with event before it returns, unless an earlier
// event of the same key is still waiting. The handler must not call it.
func (d *Deliverer[K, E]) Deliver(event E) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return
	}
	if d.backlogs.Len() > 0 {
		key := d.handler.Key(event)
		if b := d.backlogs.Get(key); b != nil {
			b.events = append(b.events, d.keep(event))
			if b.lastChance(b.attempts) {
				d.drain(key, b)
			}
			return
		}
	}
	if p := d.try(event); p != nil {
		p.Attempt = 1
		d.handler.OnPanic(event, *p)
		key, b := d.handler.Key(event), &backlog[E]{events: []E{d.keep(event)}, attempts: 1}
		b.timer = time.AfterFunc(delays.First, func() { d.retry(key, b) })
		d.backlogs.Set(key, b)
	}
}

func (d *Deliverer[K, E]) keep(event E) E {
	if d.handler.Keep == nil {
		return event
	}
	return d.handler.Keep(event)
}

// lastChance reports whether the first event has had its share after so many attempts.
func (b *backlog[E]) lastChance(attempts int) bool {
	return attempts >= maxAttempts && !b.makingUp ||
		attempts >= maxBlockingAttempts && len(b.events) > 1 ||
		len(b.events) > maxBacklog
}

func (d *Deliverer[K, E]) retry(key K, b *backlog[E]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.backlogs.Get(key) == b {
		d.drain(key, b)
	}
}

// drain delivers a key's events in order, up to one that needs another attempt.
func (d *Deliverer[K, E]) drain(key K, b *backlog[E]) {
	for len(b.events) > 0 && d.ctx.Err() == nil {
		if p := d.try(b.events[0]); p != nil {
			b.attempts++
			p.Attempt, p.GivenUp = b.attempts, b.lastChance(b.attempts)
			d.handler.OnPanic(b.events[0], *p)
			if !p.GivenUp {
				b.timer.Reset(delays.Delay(b.attempts - 1))
				return
			}
			b.lost = true
		}
		done := b.events[0]
		clear(b.events[:1])
		b.events, b.attempts, b.makingUp = b.events[1:], 0, false
		if len(b.events) == 0 && b.lost && d.handler.MakeUp != nil {
			if event, ok := d.handler.MakeUp(done); ok {
				b.events, b.lost, b.makingUp = append(b.events, event), false, true
			}
		}
	}
	b.timer.Stop()
	d.backlogs.Delete(key)
}

func (d *Deliverer[K, E]) try(event E) (p *Panic) {
	defer func() {
		if value := recover(); value != nil {
			p = &Panic{Value: value, Stack: debug.Stack()}
			// These may include a crash reporter. The log line is OnPanic's, which knows more.
			for _, handle := range utilruntime.PanicHandlers {
				handle(logr.NewContext(d.ctx, logr.Discard()), value)
			}
		}
	}()
	d.handler.Handle(event)
	return nil
}

func (d *Deliverer[K, E]) dropAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for b := range d.backlogs.Values() {
		b.timer.Stop()
	}
	d.backlogs = shrink.Map[K, *backlog[E]]{}
}
