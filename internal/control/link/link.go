// Package link ties a source to the controller that has started it.
//
// A source's Start gets a context and a queue, and the controller puts the source's [Link]
// into both. So a source of the user's may start one of Vane's with a context of its own or
// with a queue of its own, and that one still reaches the controller.
package link

import (
	"context"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
)

// Link is what a controller offers one of its sources, and those that this one starts.
type Link struct {
	Source *schedule.Source
	Log    logr.Logger
	// Lifetime ends when the controller stops.
	Lifetime context.Context
	// Go runs work, which must end with Lifetime, in a goroutine for which the controller waits when it stops.
	Go func(work func())
	// Filtered says that the source's predicate at that index has rejected an event.
	Filtered func(e change.Event, predicate int)
	// Replays are those of all the controller's sources, or of those in one cluster of a fleet.
	Replays *Replays
	// Share, if not nil, has all the namespaces whose events the source needs.
	Share *informer.Share

	inFlight inFlight
	obstacle atomic.Pointer[error]
}

// Hindered notes why the source can't watch yet, or with nil that it can.
func (l *Link) Hindered(err error) { l.obstacle.Store(&err) }

// Obstacle returns what Hindered was last given.
func (l *Link) Obstacle() error { return ptr.Deref(l.obstacle.Load(), nil) }

// ContextKey is the key under which a context carries a link.
type ContextKey struct{}

type carried struct {
	link      *Link
	inHandler bool
}

// Into returns the context for the Start of l's source.
func (l *Link) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, ContextKey{}, carried{link: l})
}

// InHandler reports whether ctx is one that a source has given its handler.
func InHandler(ctx context.Context) bool {
	if ctx == nil { // as operators' tests pass to cached reads
		return false
	}
	c, _ := ctx.Value(ContextKey{}).(carried)
	return c.inHandler
}

// ShareOf returns the Share of the source that ctx belongs to, or nil.
func ShareOf(ctx context.Context) *informer.Share {
	if c, _ := ctx.Value(ContextKey{}).(carried); c.link != nil {
		return c.link.Share
	}
	return nil
}

// Open is called with the arguments of a source's Start. It returns the source's link, and the
// context for its work and its handler, which also ends when the controller stops. A source
// that no controller has started gets a link to none.
func Open[K comparable](ctx context.Context, queue workqueue.TypedRateLimitingInterface[K]) (context.Context, *Link) {
	c, _ := ctx.Value(ContextKey{}).(carried)
	l := c.link
	if own, ok := queue.(*Queue[K]); ok {
		l = own.Link
	} else if l == nil {
		l = &Link{Lifetime: ctx, Go: func(work func()) { go work() }, Filtered: func(change.Event, int) {}, Replays: &Replays{}}
		return context.WithValue(ctx, ContextKey{}, carried{inHandler: true}), l
	}
	if ctx.Done() != l.Lifetime.Done() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		unlink := context.AfterFunc(l.Lifetime, cancel)
		context.AfterFunc(ctx, func() { unlink() })
	}
	return context.WithValue(ctx, ContextKey{}, carried{link: l, inHandler: true}), l
}
