// Package hooks is where caches, clients, controllers and the manager meet. Each is
// reached through a public interface that programs wrap, so none can be recognized later.
// They are handed what they share instead:
//
//   - A [Cluster] goes into the options of a cache and a client, and into the context of Start.
//   - A [Run] rides on the context of one reconcile, and a [Term] on that of a leader's work.
//   - A receipt rides on the context of one read, and tells which cache answers it: see [WithReceipt].
package hooks

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
)

// Run is what is known of one reconcile. It is safe for concurrent use, since
// a reconciler may share its context with goroutines of its own. Those may outlive it:
// they stay fenced and keep its ID, but nothing more is recorded.
type Run struct {
	// Fence is the lease that the reconcile runs under, or nil. It is set before the
	// reconcile begins.
	Fence *Fence
	// Lags is what informers have yet to show of the events that woke it. It is set by then too.
	Lags informer.Lags
	// Worker is nil outside a controller. It is set by then too.
	Worker Worker
	// Observed says that its writes will be shown to someone. It is set by then too.
	Observed bool

	ended      atomic.Bool // set with mu held
	unanswered atomic.Bool
	tracker    atomic.Pointer[Tracker]

	mu     sync.Mutex
	id     types.UID
	writes []Write
	caches readCaches
}

// Worker is what a reconcile can ask of the controller that runs it.
type Worker interface {
	ControllerName() string
	// Slot returns the slot of the reconcile's key, if its controller follows that share.
	Slot(in *informer.Share) (_ slots.Slot, follows bool)
	// TrackChildren returns the tracker for reads of children, or nil if the reconcile has returned.
	TrackChildren() Tracker
}

// RunKey is the key of a context's *Run.
type RunKey struct{}

// WithRun returns a context that carries r.
func WithRun(ctx context.Context, r *Run) context.Context {
	return context.WithValue(ctx, RunKey{}, r)
}

// RunFrom returns the reconcile that ctx belongs to, or nil. ctx may be nil.
func RunFrom(ctx context.Context) *Run {
	run, _ := runAndReceipt(ctx)
	return run
}

// ID returns the reconcile's unique name, which is drawn on first use.
func (r *Run) ID() types.UID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.id == "" {
		r.id = uuid.NewUUID()
	}
	return r.id
}

// DrawnID returns the reconcile's name if anyone has asked for it.
func (r *Run) DrawnID() types.UID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.id
}

// Running reports whether there is a reconcile, and it has not returned.
func (r *Run) Running() bool { return r != nil && !r.ended.Load() }

// ReadOptions returns what a cached read needs to know of the reconcile. r may be nil.
func (r *Run) ReadOptions() informer.ReadOptions {
	if !r.Running() {
		return informer.ReadOptions{}
	}
	return informer.ReadOptions{Strict: true, Unanswered: &r.unanswered, Lags: r.Lags}
}

// Unanswered reports whether a cached read has failed because the server refused or didn't
// answer. controller-runtime's cache has no such errors, so a reconciler may well drop them.
func (r *Run) Unanswered() bool { return r.unanswered.Load() }

// End says that the reconcile has returned. It hands over the writes, in the order in which
// they finished, and keeps none.
func (r *Run) End() []Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended.Store(true)
	r.tracker.Store(nil)
	writes := r.writes
	r.writes, r.caches = nil, readCaches{}
	return writes
}

// Wrote notes a finished write, unless the reconcile has returned.
func (r *Run) Wrote(w Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Running() {
		r.writes = append(r.writes, w)
	}
}

// Read is a Get or a List that is about to be made.
type Read struct {
	Cluster *Identity
	Kind    schema.GroupVersionKind
	Topic   Topic

	// Key has no name for a List, and then no namespace for all of them.
	Key    types.NamespacedName
	Labels labels.Selector
	Fields fields.Selector
}

// Tracker hears of the reads of one reconcile. It is safe for concurrent use.
type Tracker interface {
	// Track calls read, which makes the read that r describes, and returns its error.
	Track(r Read, read func() error) error
	// Untracked tells of a read that has gone past Vane's caches. It has no Topic.
	Untracked(r Read)
}

// TrackWith makes t hear of the reads. Call it before the reconciler.
func (r *Run) TrackWith(t Tracker) { r.tracker.Store(&t) }

// Tracker returns nil unless r is a running reconcile in which a read is tracked. child is nil
// for the program's own reads.
func (r *Run) Tracker(child *ChildRead) Tracker {
	if r == nil {
		return nil
	}
	if t := r.tracker.Load(); t != nil {
		return *t
	}
	if child != nil && r.Worker != nil {
		return r.Worker.TrackChildren()
	}
	return nil
}
