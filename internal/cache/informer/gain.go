package informer

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file lists the slots that a split partition gains. Normally the watch resumes with a wider selector,
// and only they are listed, beside it: that is a [store.Addition]. Otherwise they are part of the next whole list.

var errListBehind = errors.New("the list of the new namespaces is older than the watch")

// selectSlots is the reflector's Select. It has the next attempt cover the wanted slots, and chooses how the new ones are listed.
func (p *Partition) selectSlots(ctx context.Context, resuming bool) (_ listwatch.Endpoint, relist bool) {
	s, inf := p.split, p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	last := s.slots.Load()
	if last.watched != last.wanted {
		p.changeSlots(func(s *slotState) { s.watched = s.wanted })
	}
	switch gained := last.wanted.Without(last.held); {
	case gained.Empty():
	case !p.health.Load().synced:
		// Reads wait for the first list anyway.
		s.endAddition()
		p.admit(gained, nil)
		inf.checkSynced()
	case !resuming || last.held.Empty() || !p.store.Delivered().Ordered():
		s.endAddition()
		relist = true
	case s.addition == nil || s.addition.Slots != gained:
		s.endAddition()
		addition := p.store.BeginAddition(gained)
		ctx, stop := context.WithCancel(ctx)
		s.addition, s.stopAdding = addition, stop
		inf.running.Go(func() { p.add(ctx, addition) })
	}
	return p.endpointOf(last.wanted), relist
}

func (p *Partition) endpointOf(selected slots.Set) listwatch.Endpoint {
	e := p.Endpoint
	e.Slots = &selected
	return e
}

func (s *split) endAddition() {
	if s.addition != nil {
		s.stopAdding()
		s.addition, s.stopAdding = nil, nil
	}
}

// add lists the slots of an addition, until that works or ctx ends.
func (p *Partition) add(ctx context.Context, addition *store.Addition) {
	for failures := 0; ; failures++ {
		var listing *store.Listing
		version, err := listFresh(ctx, p.endpointOf(addition.Slots), func() func(*raw.Item) {
			listing = p.store.BeginListing(false)
			return listing.Add
		})
		if err == nil {
			err = p.commitAddition(addition, listing, store.ParseVersion(version))
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		p.reportFailure(err)
		p.inf.opts.OnError(ctx, p.explain(err))
		if !backoff.Sleep(ctx, reflector.RetryAfter(err)+wait.Jitter(reachDelay.Delay(failures)/2, 1)) {
			return
		}
	}
}

// divert takes an event that is not for the store, and reports whether it was one. The caller holds the informer's mu.
func (p *Partition) divert(item *raw.Item, deleted bool) bool {
	s, slot := p.split, slots.OfNamespace(item.Meta.Namespace)
	if s.slots.Load().held.Has(slot) {
		return false
	}
	if s.addition != nil && s.addition.Slots.Has(slot) {
		s.addition.Apply(item, deleted)
	}
	return true
}

func (p *Partition) commitAddition(addition *store.Addition, listing *store.Listing, version store.Version) error {
	s, inf := p.split, p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if s.addition != addition || p.hasLeft() || !p.health.Load().synced {
		return nil
	}
	creates, ok := addition.Commit(listing, version)
	if !ok {
		return errListBehind
	}
	s.endAddition()
	p.changed.Store(max(p.changed.Load(), uint64(version)))
	p.admit(addition.Slots, creates)
	inf.checkSynced()
	return nil
}

// replace is the listing's Replace, and returns the changes in the slots that were held before.
// The caller holds the informer's mu.
func (l listing) replace(version store.Version) (changes []store.Change) {
	p := l.partition
	if p.split == nil {
		return l.Replace(version)
	}
	state := p.split.slots.Load()
	all := l.ReplaceWithin(state.watched, version)
	changes = all[:0]
	var creates []store.Change
	for _, c := range all {
		if state.held.HasNamespace(cmp.Or(c.New, c.Old).Key().Namespace) {
			changes = append(changes, c)
		} else if c.New != nil {
			creates = append(creates, c)
		}
	}
	if state.watched != state.held {
		p.admit(state.watched, creates)
	}
	return changes
}

// admit lets reads and handlers have more slots. The caller holds the informer's mu.
//
// Sharded controllers get no creates. They ask for a replay once every kind has the slots, so that their
// handlers' reads are answered from the cache.
func (p *Partition) admit(gained slots.Set, creates []store.Change) {
	s := p.split
	p.doubtNames()
	p.changeSlots(func(s *slotState) { s.held = s.held.With(gained) })
	if s.owesCreates || p.inf.whole.Load() {
		p.publish(creates, true)
	}
	s.owesCreates = s.owesCreates && s.slots.Load().gaining()
}

// awaitGain waits until the partition holds the wanted slots, the server has refused them, or there is no more reason to.
func (p *Partition) awaitGain(ctx context.Context) {
	for ctx.Err() == nil && !p.hasLeft() && !closed(p.inf.stopped) {
		err := p.awaitSlots(ctx, func(s *slotState) bool { return !s.gaining() })
		if err == nil || reflector.Refused(err) || reflector.Unsupported(err) {
			return
		}
	}
}
