package link

import (
	"context"
	"sync"
	"sync/atomic"
)

// guard makes up for the events that a source loses to failed reads: predicates and map
// functions have no way to return an error.
type guard struct {
	ctx  context.Context
	link *Link

	busy    atomic.Bool
	awaited sync.Map // the channels given to ReadFailed
}

// guards has those of the whole process, until their contexts end. Predicates get no context,
// and may read from any cache, so nothing tells whose read has failed. It counts against each
// source that is handling an event at that moment.
var guards sync.Map

// Guard returns handle, with a replay to follow if a read fails in it, once the cause of that
// is gone. The calls of the result must not overlap.
func Guard[E any](ctx context.Context, l *Link, handle func(E)) func(E) {
	g := &guard{ctx: ctx, link: l}
	guards.Store(g, nil)
	context.AfterFunc(ctx, func() { guards.Delete(g) })
	return func(e E) {
		g.busy.Store(true)
		defer g.busy.Store(false)
		handle(e)
	}
}

// ReadFailed reports a read outside a reconcile that will fail until recovered is closed.
func ReadFailed(recovered <-chan struct{}) {
	for key := range guards.Range {
		if g := key.(*guard); g.busy.Load() {
			g.await(recovered)
		}
	}
}

// CallFailed is ReadFailed for the one source whose handler was given ctx, if there is one.
func CallFailed(ctx context.Context, recovered <-chan struct{}) {
	c, _ := ctx.Value(ContextKey{}).(carried)
	if !c.inHandler {
		return
	}
	for key := range guards.Range {
		if g := key.(*guard); g.link == c.link && g.busy.Load() {
			g.await(recovered)
		}
	}
}

func (g *guard) await(recovered <-chan struct{}) {
	if _, known := g.awaited.LoadOrStore(recovered, nil); known {
		return
	}
	g.link.Go(func() {
		select {
		case <-g.ctx.Done():
		case <-recovered:
			g.awaited.Delete(recovered)
			g.link.Replays.MakeUp(g.ctx)
		}
	})
}
