package informer

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file has a partition follow its replica's slots. It keeps one watch and one store, however
// often slots come and go: a server that ignores the selector sends each watch the whole kind.
//
// A slot that comes is first wanted, then watched, once the reflector has started again, and
// then held, once it is listed. One that goes leaves all three at once.

var errListBehind = errors.New("the list of the new namespaces is older than the watch")

// split is the part of a partition that only those of a split informer have.
type split struct {
	// held are the slots that reads and handlers get. They lie within watched, and those within wanted.
	held atomic.Pointer[slots.Set]
	// progress is replaced when the slots change, and when a request for them fails.
	progress atomic.Pointer[progress]
	// doubt is the Version that the watch must reach to show what an earlier leader wrote.
	doubt atomic.Uint64

	// The slots change under mu and the informer's. Whoever else changes the store holds mu too.
	mu              sync.Mutex
	wanted, watched slots.Set
	// missed has the writes and reads in slots that are being listed, which that list may lack.
	missed map[store.Scope]store.Version

	// These are guarded by the informer's mu.
	addition   *store.Addition // nil unless slots are being listed beside the watch
	stopAdding context.CancelFunc
	// announce says that a replay has come too early for some slots, so that their list must send creates.
	announce bool
}

type progress struct {
	err  error
	next chan struct{}
}

// unknownDoubt is the doubt until the server has been asked for its version.
const unknownDoubt = math.MaxUint64

func newSplit(held slots.Set) *split {
	s := &split{wanted: held, watched: held}
	s.held.Store(&held)
	s.progress.Store(&progress{next: make(chan struct{})})
	return s
}

func (s *split) report(err error) {
	close(s.progress.Swap(&progress{err, make(chan struct{})}).next)
}

// holds reports whether the partition has a namespace, or all of its own for "".
func (p *Partition) holds(namespace string) bool {
	if p.split == nil {
		return true
	}
	held := p.split.held.Load()
	return *held == slots.All || namespace != "" && held.HasNamespace(namespace)
}

func (s *split) settled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.held.Load() == s.wanted
}

// awaitSlots waits until done is true, or a request of the partition's has failed.
func (p *Partition) awaitSlots(ctx context.Context, done func() bool) error {
	for last := p.split.progress.Load(); !done(); {
		select {
		case <-last.next:
		case <-p.left:
			return errLeft
		case <-p.inf.stopped:
			return p.inf.errStopped()
		case <-orBackground(ctx).Done():
			return p.inf.errNotSynced(ctx, "")
		}
		if last = p.split.progress.Load(); last.err != nil && !done() {
			return last.err
		}
	}
	return nil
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

// setHeld is called under both locks. Of a read that overlaps it, the count of moves tells.
func (p *Partition) setHeld(held slots.Set) {
	p.inf.moves.Add(1)
	p.split.held.Store(&held)
	p.inf.moves.Add(1)
	p.split.report(nil)
}

// want drops the slots that are not wanted, and has the reflector fetch the new ones. The caller holds the informer's mu.
func (p *Partition) want(wanted slots.Set) {
	s := p.split
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.inf.whole.Load() {
		p.endDoubt()
	}
	if wanted = p.relevant(wanted); wanted == s.wanted {
		return
	}
	s.wanted, s.watched = wanted, s.watched.Within(wanted)
	if s.addition != nil && !s.addition.Slots.Without(wanted).Empty() {
		s.endAddition()
	}
	if held := *s.held.Load(); !held.Without(wanted).Empty() {
		held = held.Within(wanted)
		p.setHeld(held)
		p.store.Retain(held)
		p.lastKnown = slices.DeleteFunc(p.lastKnown, func(r *store.Record) bool { return !held.HasNamespace(r.Key().Namespace) })
	}
	s.report(nil)
	p.reflector.Restart()
}

func (s *split) endAddition() {
	if s.addition != nil {
		s.stopAdding()
		s.addition, s.stopAdding = nil, nil
	}
}

// selectSlots is the reflector's Select.
func (p *Partition) selectSlots(ctx context.Context, resuming bool) (_ listwatch.Endpoint, relist bool) {
	s, inf := p.split, p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = s.wanted
	held := *s.held.Load()
	gained := s.watched.Without(held)
	switch {
	case gained.Empty():
	case !p.health.Load().synced:
		// Reads wait for the first list anyway.
		s.endAddition()
		p.doubtNames()
		p.setHeld(s.watched)
		inf.checkSynced()
	case !resuming || held.Empty() || !p.store.Delivered().Ordered():
		s.endAddition()
		s.missed, relist = nil, true
	case s.addition == nil || s.addition.Slots != gained:
		s.endAddition()
		addition := p.store.BeginAddition(gained)
		ctx, stop := context.WithCancel(ctx)
		s.addition, s.stopAdding = addition, stop
		inf.running.Go(func() { p.add(ctx, addition) })
	}
	return p.endpointOf(s.watched), relist
}

func (p *Partition) endpointOf(selected slots.Set) listwatch.Endpoint {
	e := p.Endpoint
	e.Slots = &selected
	return e
}

// add lists the slots of an addition, until that works or ctx ends.
func (p *Partition) add(ctx context.Context, addition *store.Addition) {
	for failures := 0; ; failures++ {
		p.split.mu.Lock()
		if ctx.Err() == nil {
			p.split.missed = nil
		}
		p.split.mu.Unlock()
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
		p.split.report(err)
		p.inf.opts.OnError(ctx, p.explain(err))
		if !backoff.Sleep(ctx, reflector.RetryAfter(err)+wait.Jitter(reachDelay.Delay(failures)/2, 1)) {
			return
		}
	}
}

func (p *Partition) commitAddition(addition *store.Addition, listing *store.Listing, version store.Version) error {
	s, inf := p.split, p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.addition != addition || p.hasLeft() || !p.health.Load().synced {
		return nil
	}
	creates, ok := addition.Commit(listing, version)
	if !ok {
		return errListBehind
	}
	s.endAddition()
	p.changed.Store(max(p.changed.Load(), uint64(version)))
	p.admit(addition.Slots, creates, version)
	inf.checkSynced()
	return nil
}

// replace is the listing's Replace, and returns the changes in the slots that were held before.
// The caller holds the informer's mu.
func (l listing) replace(version store.Version) (changes []store.Change) {
	p, s := l.partition, l.partition.split
	if s == nil {
		return l.Replace(version)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	gained := s.watched.Without(*s.held.Load())
	l.Reshape(s.watched, gained)
	if changes = l.Replace(version); gained.Empty() {
		return changes
	}
	var creates, others []store.Change
	for _, c := range changes {
		if c.New != nil && gained.HasNamespace(c.New.Key().Namespace) {
			creates = append(creates, c)
		} else {
			others = append(others, c)
		}
	}
	p.admit(gained, creates, version)
	return others
}

// admit lets reads and handlers have slots that the store has from a list at version. The caller holds both locks.
//
// Sharded controllers get no creates. They ask for a replay once every kind has the slots, so that their
// handlers' reads are answered from the cache.
func (p *Partition) admit(gained slots.Set, creates []store.Change, version store.Version) {
	s := p.split
	for scope, seen := range s.missed {
		if (seen == store.NoVersion || seen > version) && (scope == store.Everything || gained.HasNamespace(scope.Namespace)) {
			p.require(scope, seen)
		}
	}
	s.missed = nil
	p.doubtNames()
	p.setHeld(s.held.Load().With(gained))
	if s.announce || p.inf.whole.Load() {
		p.publish(creates, true)
	}
	s.announce = s.announce && *s.held.Load() != s.wanted
}

// divert takes an event that is not for the store, and reports whether it was one. The caller holds the informer's mu.
func (p *Partition) divert(item *raw.Item, deleted bool) bool {
	s, slot := p.split, slots.OfNamespace(item.Meta.Namespace)
	if s.held.Load().Has(slot) {
		return false
	}
	if s.addition != nil && s.addition.Slots.Has(slot) {
		s.addition.Apply(item, deleted)
	}
	return true
}

// ifHeld calls tell with news of a scope, unless the partition doesn't hold that. If the scope is being
// listed, its reads will have to show version, or the server's state for NoVersion.
func (p *Partition) ifHeld(scope store.Scope, version store.Version, tell func()) {
	s := p.split
	if s == nil {
		tell()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held := p.holds(scope.Namespace)
	if held || scope == store.Everything {
		tell()
	}
	if held || scope != store.Everything && !s.watched.HasNamespace(scope.Namespace) {
		return
	}
	if earlier, known := s.missed[scope]; known && (earlier == store.NoVersion || version != store.NoVersion && earlier > version) {
		return
	}
	if s.missed == nil {
		s.missed = map[store.Scope]store.Version{}
	}
	s.missed[scope] = version
}
