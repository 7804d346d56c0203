package informer

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/cache/store"
)

// This file says which slots a partition has. It keeps one watch and one store, however often
// slots come and go: a server that ignores the selector sends each watch the whole kind.
//
//	a slot that comes is  once                              from then on
//	wanted                the share has it                  the reflector is told to start again
//	watched               the reflector has started again   the store takes own writes and refreshes
//	held                  it is listed: see gain.go         reads and handlers get its objects
//
// A slot that goes leaves all three at once.

// split is the part of a partition that only those of an informer with a Share have.
type split struct {
	slots atomic.Pointer[slotState] // replaced under the informer's mu
	// doubt is the Version that the watch must reach to show what an earlier leader wrote: see Succeed.
	doubt atomic.Uint64

	// These are guarded by the informer's mu.
	addition   *store.Addition // nil unless slots are being listed beside the watch
	stopAdding context.CancelFunc
	// owesCreates says that a handler was given all objects while some slots were still to be listed.
	owesCreates bool
}

// slotState is immutable. held lies within watched, and that within wanted.
type slotState struct {
	wanted, watched, held slots.Set

	failure  error         // set if a request has failed since the state before
	replaced chan struct{} // closed when there is a newer state
}

func (s *slotState) gaining() bool { return s.held != s.wanted }

// hasAll reports whether a set has a namespace, or every one for "".
func hasAll(set slots.Set, namespace string) bool {
	return set == slots.All || namespace != "" && set.HasNamespace(namespace)
}

// hasAny reports whether a set has any part of a scope.
func hasAny(set slots.Set, scope store.Scope) bool {
	return scope == store.Everything && !set.Empty() || set.HasNamespace(scope.Namespace)
}

// holds reports whether the partition has a namespace, or all of its own for "".
func (p *Partition) holds(namespace string) bool {
	return p.split == nil || hasAll(p.split.slots.Load().held, namespace)
}

// watchesAnyOf reports whether the store must hear of a change in a scope. If not, any list
// that brings the scope begins later, and so has the change.
func (p *Partition) watchesAnyOf(scope store.Scope) bool {
	return p.split == nil || hasAny(p.split.slots.Load().watched, scope)
}

// follow makes a new partition hold only the wanted slots.
func (p *Partition) follow(wanted slots.Set) {
	wanted = p.relevant(wanted)
	p.split = &split{}
	p.split.slots.Store(&slotState{wanted: wanted, watched: wanted, held: wanted, replaced: make(chan struct{})})
	opts := p.Reflector
	opts.Select = p.selectSlots
	p.reflector = reflector.New(p.Endpoint, p, opts)
}

// relevant returns all slots or none for a partition of one namespace, to which no other matters.
func (p *Partition) relevant(wanted slots.Set) slots.Set {
	switch namespace := p.Selector.Namespace; {
	case namespace == "":
		return wanted
	case wanted.HasNamespace(namespace):
		return slots.All
	}
	return slots.Set{}
}

// changeSlots replaces the state with a changed copy. The caller holds the informer's mu.
//
// A read takes no lock, and begins again if the informer's count of moves has changed while it ran.
// That rises on both sides of the change, so a read can't see both states under one count.
func (p *Partition) changeSlots(change func(*slotState)) {
	last := p.split.slots.Load()
	next := slotState{wanted: last.wanted, watched: last.watched, held: last.held, replaced: make(chan struct{})}
	if change(&next); next.held != last.held {
		p.inf.moves.Add(1)
		defer p.inf.moves.Add(1)
	}
	p.split.slots.Store(&next)
	close(last.replaced)
}

// reportFailure tells those who wait for slots of a failed request.
func (p *Partition) reportFailure(err error) {
	p.inf.mu.Lock()
	defer p.inf.mu.Unlock()
	p.changeSlots(func(s *slotState) { s.failure = err })
}

// awaitSlots waits until done is true, or another request of the partition's has failed.
func (p *Partition) awaitSlots(ctx context.Context, done func(*slotState) bool) error {
	for state := p.split.slots.Load(); !done(state); {
		select {
		case <-state.replaced:
		case <-p.left:
			return errLeft
		case <-p.inf.stopped:
			return p.inf.errStopped()
		case <-orBackground(ctx).Done():
			return p.inf.errNotSynced(ctx, "")
		}
		if state = p.split.slots.Load(); state.failure != nil && !done(state) {
			return state.failure
		}
	}
	return nil
}

// want drops the slots that are not wanted, and has the reflector fetch the new ones. The caller holds the informer's mu.
func (p *Partition) want(wanted slots.Set) {
	if p.inf.whole.Load() {
		p.endDoubt()
	}
	last := p.split.slots.Load()
	if wanted = p.relevant(wanted); wanted == last.wanted {
		return
	}
	watched := last.watched.Within(wanted)
	p.changeSlots(func(s *slotState) { s.wanted, s.watched, s.held = wanted, watched, s.held.Within(wanted) })
	if addition := p.split.addition; addition != nil && addition.Slots.Within(wanted) != addition.Slots {
		p.split.endAddition()
	}
	if watched != last.watched {
		p.store.Retain(watched)
		p.lastKnown = slices.DeleteFunc(p.lastKnown, func(r *store.Record) bool { return !watched.HasNamespace(r.Key().Namespace) })
	}
	p.reflector.Restart()
}
