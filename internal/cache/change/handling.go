package change

import (
	"context"
	"sync"
	"sync/atomic"
)

// HandlerKey has a value in the context that a source gives its handler.
type HandlerKey struct{}

// InHandler reports whether ctx is a handler's.
func InHandler(ctx context.Context) bool { return ctx != nil && ctx.Value(HandlerKey{}) != nil }

// Guard makes up for the events that a source loses to failed reads: predicates and map
// functions have no way to return an error.
//
// Predicates get no context, and may read from any cache, so nothing tells whose read has
// failed. It counts against each source that is handling an event at that moment.
type Guard struct {
	ctx    context.Context
	spawn  func(func())
	makeUp func()

	busy    atomic.Bool
	awaited sync.Map // the channels given to ReadFailed
}

// guards has those of the process, until their contexts end.
var guards sync.Map

// NewGuard returns a Guard that calls makeUp when the cause of a failed read is gone. It
// waits for that on a goroutine from spawn, until ctx ends.
func NewGuard(ctx context.Context, spawn func(func()), makeUp func()) *Guard {
	g := &Guard{ctx: ctx, spawn: spawn, makeUp: makeUp}
	guards.Store(g, nil)
	context.AfterFunc(ctx, func() { guards.Delete(g) })
	return g
}

// Guarded returns handle under g's watch. Its calls must not overlap.
func Guarded[E any](g *Guard, handle func(E)) func(E) {
	return func(e E) {
		g.busy.Store(true)
		defer g.busy.Store(false)
		handle(e)
	}
}

// ReadFailed reports a read outside a reconcile that will fail until recovered is closed.
func ReadFailed(recovered <-chan struct{}) {
	for key := range guards.Range {
		if g := key.(*Guard); g.busy.Load() {
			g.await(recovered)
		}
	}
}

func (g *Guard) await(recovered <-chan struct{}) {
	if _, known := g.awaited.LoadOrStore(recovered, nil); known {
		return
	}
	g.spawn(func() {
		select {
		case <-g.ctx.Done():
		case <-recovered:
			g.awaited.Delete(recovered)
			g.makeUp()
		}
	})
}
