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
	idle chan struct{} // closed by the last Exit of a drain

	mu      sync.Mutex
	running int
}

// NewDrain returns a Drain that begins when stop ends.
func NewDrain(stop context.Context) *Drain {
	return &Drain{stop: stop, idle: make(chan struct{})}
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
	return Until(ctx, d.stop)
}

// Enter reports whether work that a drain waits for may begin. If so, Exit must follow it.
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

// Exit says that such work has returned.
func (d *Drain) Exit() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running--; d.running == 0 && d.Begun() {
		close(d.idle)
	}
}

// Wait reports true once all that has entered has exited, or false if ctx ends first. Call it
// after the drain has begun.
func (d *Drain) Wait(ctx context.Context) bool {
	d.mu.Lock()
	idle := d.running == 0
	d.mu.Unlock()
	if idle {
		return true
	}
	select {
	case <-d.idle:
		return true
	case <-ctx.Done():
		return false
	}
}
