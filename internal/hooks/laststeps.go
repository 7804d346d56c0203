package hooks

import (
	"context"
	"sync"
)

// LastSteps lets the clusters of a stopping manager put off the flush of their events
// until its webhooks and servers, which stop after them, have recorded theirs. It is safe for concurrent use.
type LastSteps struct {
	mu        sync.Mutex
	gathering bool
	steps     []func(context.Context)
}

type lastStepsKey struct{}

// WithLastSteps returns a context for what a manager starts.
func WithLastSteps(ctx context.Context, l *LastSteps) context.Context {
	return context.WithValue(ctx, lastStepsKey{}, l)
}

// Finally leaves step to the manager that has started the work of ctx, if that is
// gathering its last steps. Otherwise it runs step now, with a context that doesn't end.
func Finally(ctx context.Context, step func(context.Context)) {
	if l, ok := ctx.Value(lastStepsKey{}).(*LastSteps); !ok || !l.add(step) {
		step(context.WithoutCancel(ctx))
	}
}

func (l *LastSteps) add(step func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gathering {
		l.steps = append(l.steps, step)
	}
	return l.gathering
}

// Gather has [Finally] leave its steps to Run, which must follow.
func (l *LastSteps) Gather() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gathering = true
}

// Run runs the steps side by side, and waits for them. They must return when ctx ends.
func (l *LastSteps) Run(ctx context.Context) {
	l.mu.Lock()
	steps := l.steps
	l.gathering, l.steps = false, nil
	l.mu.Unlock()

	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() { step(ctx) })
	}
	running.Wait()
}
