package hooks

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Term is what the leader's work must know of the leadership under which it runs.
type Term struct {
	Fence *Fence
	Began time.Time
	// CaughtUp is closed when the caches show what the previous leader wrote.
	CaughtUp <-chan struct{}
	// Completed is closed when all work has returned in order. What a runnable has left
	// behind then is the program's clean-up, and no longer fenced.
	Completed <-chan struct{}
	// Drain is the manager's, for work that it didn't start.
	Drain *Drain
	// Enlist has the manager keep the lease for work that it didn't start, until done is
	// called. It calls stop when the term is to end.
	Enlist func(name string, stop context.CancelCauseFunc) (done func())
}

type (
	termKey     struct{}
	followerKey struct{}
)

// WithTerm returns a context for the leader's work. The term may be stored later.
func WithTerm(ctx context.Context, term *atomic.Pointer[Term]) context.Context {
	return context.WithValue(ctx, termKey{}, term)
}

// TermFrom returns the zero Term outside of the work of an elected leader.
func TermFrom(ctx context.Context) Term {
	if ctx == nil {
		return Term{}
	}
	if term, ok := ctx.Value(termKey{}).(*atomic.Pointer[Term]); ok && term.Load() != nil {
		return *term.Load()
	}
	return Term{}
}

// FenceFrom returns the fence that a write with ctx must pass, or nil.
func FenceFrom(ctx context.Context) *Fence {
	if run := RunFrom(ctx); run != nil && run.Fence != nil {
		return run.Fence
	}
	term := TermFrom(ctx)
	select {
	case <-term.Completed:
		return nil
	default:
		return term.Fence
	}
}

// OfferTerm is called by a cache when the work of ctx uses its informers. That is how a
// controller without a manager learns of one.
func OfferTerm(ctx context.Context, cache Cache) {
	if ctx == nil {
		return
	}
	if f, ok := ctx.Value(followerKey{}).(*follower); ok {
		for _, cluster := range cache.Clusters() {
			if term := cluster.Term.Load(); term != nil {
				f.join(*term)
			}
		}
	}
}

// FollowTerm returns a context for work that no manager has started. The work joins the
// term that ctx tells of, or else the first that it is offered and that had begun before
// this call. From then on its writes are fenced, its context ends with the term, and the
// manager waits for done before it releases the lease.
func FollowTerm(ctx context.Context, name string) (_ context.Context, done func()) {
	f := &follower{name: name, began: time.Now()}
	ctx, f.stop = context.WithCancelCause(ctx)
	f.join(TermFrom(ctx))
	return context.WithValue(WithTerm(ctx, &f.term), followerKey{}, f), f.finish
}

type follower struct {
	name  string
	began time.Time
	stop  context.CancelCauseFunc
	term  atomic.Pointer[Term]

	mu   sync.Mutex
	done func() // nil until it has joined a term or finished
}

func (f *follower) join(term Term) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done == nil && term.Fence != nil && !term.Began.After(f.began) {
		f.term.Store(&term)
		f.done = term.Enlist(f.name, f.stop)
	}
}

func (f *follower) finish() {
	f.stop(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done != nil {
		f.done()
	}
	f.done = func() {}
}
