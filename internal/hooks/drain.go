package hooks

import (
	"context"
	"sync"
)

// Drain is the time between a manager's stop and the end of its runnables' contexts, in
// which no reconcile begins and the running ones finish. It is safe for concurrent use.
// A nil Drain is that of a manager without a DrainTimeout, and never begins.
type Drain struct {
	stop context.Context
	idle chan struct{} // has a value once a drain's last reconcile has returned

	mu      sync.Mutex
	running int
}

// NewDrain returns a Drain that begins when stop ends.
func NewDrain(stop context.Context) *Drain {
	return &Drain{stop: stop, idle: make(chan struct{}, 1)}
}

type drainKey struct{}

// WithDrain returns a context for what a manager starts.
func WithDrain(ctx context.Context, d *Drain) context.Context {
	return context.WithValue(ctx, drainKey{}, d)
}

// DrainFrom returns the Drain of the manager that has started the work of ctx, or whose term it has joined.
func DrainFrom(ctx context.Context) *Drain {
	if d, ok := ctx.Value(drainKey{}).(*Drain); ok {
		return d
	}
	return TermFrom(ctx).Drain
}

// Begun reports whether the manager has been told to stop.
func (d *Drain) Begun() bool { return d != nil && d.stop.Err() != nil }

// Until returns a context that also ends when the drain begins. Call release when done with it.
func (d *Drain) Until(ctx context.Context) (_ context.Context, release func()) {
	if d == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	unbind := context.AfterFunc(d.stop, cancel)
	return ctx, func() {
		unbind()
		cancel()
	}
}

// Enter reports whether a reconcile may begin. If so, Exit must follow it.
func (d *Drain) Enter() bool {
	if d == nil {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Begun() {
		return false
	}
	d.running++
	return true
}

// Exit says that a reconcile has returned.
func (d *Drain) Exit() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running--; d.running == 0 && d.Begun() {
		d.idle <- struct{}{}
	}
}

// Running counts the reconciles that have entered and not exited.
func (d *Drain) Running() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running
}

// Wait returns when no reconcile runs, or ctx ends. Call it once, after the drain has begun.
func (d *Drain) Wait(ctx context.Context) {
	if d.Running() > 0 {
		select {
		case <-d.idle:
		case <-ctx.Done():
		}
	}
}
