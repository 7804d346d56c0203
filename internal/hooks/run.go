// Package hooks holds what one reconcile carries in its context, and the causes that
// lead to one. The worker makes the record, and the client reports to it.
package hooks

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Record is what is known of one reconcile. It is safe for concurrent use, since
// a reconciler may share its context with goroutines of its own. Those may outlive it:
// they stay fenced and keep its ID, but nothing more is recorded.
type Record struct {
	// Fence is the lease that the reconcile runs under, or nil. It is set before the
	// reconcile begins.
	Fence *Fence

	ended   atomic.Bool // set with mu held
	tracker atomic.Pointer[Tracker]

	mu     sync.Mutex
	id     types.UID
	writes []Write
}

// ContextKey is the key of a context's *Record.
type ContextKey struct{}

// Into returns a context that carries r.
func Into(ctx context.Context, r *Record) context.Context {
	return context.WithValue(ctx, ContextKey{}, r)
}

// From returns the record of the reconcile that ctx belongs to, or nil. Operators'
// tests pass a nil ctx to cached reads, and it belongs to none.
func From(ctx context.Context) *Record {
	if ctx == nil {
		return nil
	}
	r, _ := ctx.Value(ContextKey{}).(*Record)
	return r
}

// ID returns the reconcile's unique name, which is drawn on first use.
func (r *Record) ID() types.UID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.id == "" {
		r.id = uuid.NewUUID()
	}
	return r.id
}

// DrawnID returns the reconcile's name if anyone has asked for it.
func (r *Record) DrawnID() types.UID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.id
}

// Running reports whether there is a reconcile, and it has not returned.
func (r *Record) Running() bool { return r != nil && !r.ended.Load() }

// End says that the reconcile has returned. It hands over the writes, and keeps none.
func (r *Record) End() []Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended.Store(true)
	r.tracker.Store(nil)
	writes := r.writes
	r.writes = nil
	return writes
}

// Wrote notes a finished write, unless the reconcile has returned.
func (r *Record) Wrote(w Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Running() {
		r.writes = append(r.writes, w)
	}
}

// Writes returns the writes so far, in the order in which they finished.
func (r *Record) Writes() []Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.writes)
}
