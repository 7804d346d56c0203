package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/sharding"
)

// CommonGroup lets all sharded controllers of a manager follow one [sharding.Group]. Set the
// exported fields before its first use. It is safe for concurrent use.
type CommonGroup struct {
	Group *sharding.Group
	// Reserve is the elector's. It is called once for each name.
	Reserve func(controller string) (reservedUntil func() time.Time)
	// Poll is the pause between looks at the reservation, and at controllers that are still syncing.
	Poll time.Duration
	Log  logr.Logger

	mu        sync.Mutex
	reserved  map[string]func() time.Time
	followers map[*follower]struct{} // from Add until their Serve returns

	// telling is held during calls of the followers' handlers, and to change whether one is serving.
	// So a handler must not wait for the program's code.
	telling sync.Mutex
}

// Add returns what the group is to one more controller.
func (g *CommonGroup) Add(controller string) Shards {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.followers == nil {
		g.reserved, g.followers = map[string]func() time.Time{}, map[*follower]struct{}{}
	}
	if g.reserved[controller] == nil {
		g.reserved[controller] = g.Reserve(controller)
	}
	f := &follower{common: g, name: controller, reservedUntil: g.reserved[controller], synced: make(chan struct{})}
	g.followers[f] = struct{}{}
	return f
}

// Controllers returns the names of those that have been added and have not stopped, in order.
func (g *CommonGroup) Controllers() (names []string) {
	for _, f := range g.all() {
		names = append(names, f.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *CommonGroup) all() []*follower {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.followers))
}

// Serve keeps this replica in the group until ctx ends. It joins once the controllers so far can
// work, or after patience, since a wrapper may never start one of them.
func (g *CommonGroup) Serve(ctx context.Context, patience time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, f := range g.all() {
		select {
		case <-f.synced:
		case <-waiting.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		select {
		case <-f.synced:
		default:
			g.Log.Info("Warning: a Sharded controller has not synced. This replica takes its share of the namespaces, "+
				"and that controller's keys in them wait", "controller", f.name, "waited", patience)
		}
	}
	return g.Group.Serve(ctx, g)
}

// Gained implements [sharding.Handler].
func (g *CommonGroup) Gained(ctx context.Context, gained slots.Set) {
	g.tell(func(h sharding.Handler) { h.Gained(ctx, gained) })
}

// Lost implements [sharding.Handler].
func (g *CommonGroup) Lost() { g.tell(sharding.Handler.Lost) }

func (g *CommonGroup) tell(call func(sharding.Handler)) {
	g.telling.Lock()
	defer g.telling.Unlock()
	for _, f := range g.all() {
		if f.serving.Load() {
			call(f.handler)
		}
	}
}

// follower is one controller in a CommonGroup. It has the group's slots while it is serving.
type follower struct {
	common        *CommonGroup
	name          string
	reservedUntil func() time.Time
	synced        chan struct{} // closed when Serve is called

	handler sharding.Handler
	serving atomic.Bool
}

func (f *follower) Open() slots.Set {
	if !f.serving.Load() {
		return slots.Set{}
	}
	return f.common.Group.Open()
}

func (f *follower) Enter(slot slots.Slot) (fence *hooks.Fence, exit func()) {
	if !f.serving.Load() {
		return nil, nil
	}
	return f.common.Group.Enter(slot)
}

func (f *follower) Serve(ctx context.Context, handler sharding.Handler) error {
	close(f.synced)
	defer f.detach()
	// The slots may be open under a reservation from before this controller was added. That
	// one allows a leader which runs it for all keys.
	for !time.Now().Before(f.reservedUntil()) {
		if !backoff.Sleep(ctx, f.common.Poll) {
			return nil
		}
	}
	f.attach(ctx, handler)
	<-ctx.Done()
	return nil
}

// attach gives the handler a take-over of the slots that have opened without it.
func (f *follower) attach(ctx context.Context, handler sharding.Handler) {
	f.common.telling.Lock()
	defer f.common.telling.Unlock()
	f.handler = handler
	f.serving.Store(true)
	if open := f.Open(); !open.Empty() {
		handler.Gained(ctx, open)
	}
}

func (f *follower) detach() {
	f.common.telling.Lock()
	f.serving.Store(false)
	f.common.telling.Unlock()

	f.common.mu.Lock()
	defer f.common.mu.Unlock()
	delete(f.common.followers, f)
}
