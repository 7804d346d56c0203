package run

import "context"

// Term is what a controller must know of the leadership under which it is started.
type Term struct {
	Fence *Fence
	// CaughtUp is closed when the caches show what the previous leader wrote.
	CaughtUp <-chan struct{}
}

type termKey struct{}

// WithTerm returns a context for the leader's runnables.
func WithTerm(ctx context.Context, t Term) context.Context {
	return context.WithValue(ctx, termKey{}, t)
}

// TermFrom returns the zero Term outside of the work of an elected leader.
func TermFrom(ctx context.Context) Term {
	t, _ := ctx.Value(termKey{}).(Term)
	return t
}
