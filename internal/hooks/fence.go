package hooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errNotRenewed = errors.New("it was not renewed in time")

// FencedError is the error of a write under a lease that is no longer certain.
type FencedError struct {
	Lease string // as namespace/name
	Cause error
}

func (e *FencedError) Error() string {
	return fmt.Sprintf("this replica can no longer be sure of the lease %s: %v", e.Lease, e.Cause)
}

func (e *FencedError) Unwrap() error { return e.Cause }

// Fence is one term of a lease, as the reconciles that run under it see it. It is
// open until its deadline passes or it is closed, and never opens again. It is safe
// for concurrent use.
type Fence struct {
	lease string

	mu       sync.Mutex
	deadline time.Time
	alarm    *time.Timer
	outer    *Fence
	err      error // a *FencedError, once closed
	bound    map[context.Context]context.CancelCauseFunc
	unseen   map[schema.GroupKind]bool
}

// NewFence returns an open fence. Deadlines must stem from time.Now, so that they
// are on the monotonic clock.
func NewFence(lease string, deadline time.Time) *Fence {
	f := &Fence{
		lease: lease, deadline: deadline,
		bound: map[context.Context]context.CancelCauseFunc{}, unseen: map[schema.GroupKind]bool{},
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.alarm = time.AfterFunc(time.Until(deadline), func() { _ = f.Check() })
	return f
}

// Check returns a *FencedError unless the fence is open or nil. It reads the clock,
// since a process that was paused may get here before its timers fire.
func (f *Fence) Check() error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.check()
}

func (f *Fence) check() error {
	if !time.Now().Before(f.deadline) {
		f.close(errNotRenewed)
	} else if err := f.outer.Check(); err != nil {
		f.close(err)
	}
	return f.err
}

// Within makes each check of f one of outer too, which must not lie within f.
func (f *Fence) Within(outer *Fence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outer = outer
	for kind := range f.unseen {
		outer.WroteUnseen(kind)
	}
}

// Extend moves the deadline, unless it is later already. It reports false if that comes too late.
func (f *Fence) Extend(deadline time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.check() != nil {
		return false
	}
	if deadline.After(f.deadline) {
		f.deadline = deadline
		f.alarm.Reset(time.Until(deadline))
	}
	return true
}

// Close ends the term now. The first cause stays.
func (f *Fence) Close(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.close(cause)
}

func (f *Fence) close(cause error) {
	if f.err != nil {
		return
	}
	f.err = &FencedError{Lease: f.lease, Cause: cause}
	f.alarm.Stop()
	for _, cancel := range f.bound {
		cancel(f.err)
	}
}

// Bind returns a context that also ends when the fence closes, with the fence's
// error as its cause. Call release when done with it. A nil fence returns ctx.
func (f *Fence) Bind(ctx context.Context) (_ context.Context, release func()) {
	if f == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.check(); err != nil {
		cancel(err)
	}
	f.bound[ctx] = cancel
	return ctx, func() {
		cancel(nil)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.bound, ctx)
	}
}

// WroteUnseen notes a write of which no cache was told.
func (f *Fence) WroteUnseen(kind schema.GroupKind) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unseen[kind] = true; f.outer != nil {
		f.outer.WroteUnseen(kind)
	}
}

// Unseen returns the kinds for whose writes in this term no cache can vouch.
func (f *Fence) Unseen() []schema.GroupKind {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.unseen))
}
