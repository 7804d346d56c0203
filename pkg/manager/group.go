package manager

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/vane/vane/internal/hooks"
)

// group runs the runnables of one phase. It goes from waiting to running to
// sealed, or from waiting straight to sealed, and never back.
type group struct {
	fail func(error) // told of each error that a runnable returns, but for the end of its context

	mu      sync.Mutex
	waiting []task
	ctx     context.Context // nil until start
	cancel  context.CancelFunc
	running map[*task]struct{}
	sealed  bool
	done    chan struct{} // closed once sealed and running is empty
}

type task struct {
	name string
	run  func(context.Context) error
}

func taskFor(r Runnable) task { return task{name: fmt.Sprintf("%T", r), run: r.Start} }

func newGroup(fail func(error)) *group {
	return &group{fail: fail, running: map[*task]struct{}{}, done: make(chan struct{})}
}

// add runs t now, or when the group starts. A sealed group drops it, and returns false.
func (g *group) add(t task) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.sealed:
	case g.ctx == nil:
		g.waiting = append(g.waiting, t)
	default:
		g.launch(t)
	}
	return !g.sealed
}

func (g *group) start(base context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ctx, g.cancel = context.WithCancel(base)
	for _, t := range g.waiting {
		g.launch(t)
	}
	g.waiting = nil
}

// launch needs g.mu.
func (g *group) launch(t task) {
	g.running[&t] = struct{}{}
	go func() {
		defer g.finished(&t)
		if err := t.run(g.ctx); err != nil && !hooks.Cancelled(g.ctx, err) {
			g.fail(err)
		}
	}()
}

func (g *group) finished(t *task) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.running, t)
	if g.sealed && len(g.running) == 0 {
		close(g.done)
	}
}

// seal makes the group take no more tasks, so that done is closed when its present ones have returned.
func (g *group) seal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.sealed && len(g.running) == 0 {
		close(g.done)
	}
	g.sealed, g.waiting = true, nil
}

// stop seals the group, and ends the runnables' context. It does not wait: done does.
func (g *group) stop() {
	g.seal()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cancel != nil {
		g.cancel()
	}
}

// stillRunning names the runnables that have not returned.
func (g *group) stillRunning() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	var names []string
	for t := range g.running {
		names = append(names, t.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
