package informer

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/slots"
)

// Share is the namespaces that one replica caches, where replicas divide them. The informers that
// have it in their options are split: they follow it, until something needs them whole.
// The zero Share has no slots. It is safe for concurrent use.
type Share struct {
	mu        sync.Mutex // never held while an informer is told, since one may be waiting for another to start
	slots     slots.Set
	informers map[*Informer]struct{}
}

// Slots returns what Hold was last given.
func (s *Share) Slots() slots.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slots
}

// Hold replaces the slots. When it returns, the informers have dropped the objects of all others,
// without events. They list the new ones from a state that is no older than this call.
func (s *Share) Hold(held slots.Set) {
	s.mu.Lock()
	s.slots = held
	s.mu.Unlock()
	for _, inf := range s.followers() {
		inf.followShare()
	}
}

// Await waits until the informers have listed the new slots, and fails only if ctx ends first. It doesn't
// wait for a kind that the server refuses, or for an informer's first list: reads deal with those.
func (s *Share) Await(ctx context.Context) error {
	for _, inf := range s.followers() {
		for _, p := range inf.Partitions() {
			if p.split != nil {
				p.awaitGain(ctx)
			}
		}
	}
	return ctx.Err()
}

func (s *Share) followers() []*Informer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.informers))
}

// join has Hold tell inf, until leave is called.
func (s *Share) join(inf *Informer) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.informers == nil {
		s.informers = map[*Informer]struct{}{}
	}
	s.informers[inf] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.informers, inf)
	}
}

// Split reports whether the informer holds only its share of the namespaces.
func (inf *Informer) Split() bool { return inf.opts.Share != nil && !inf.whole.Load() }

// IsSplit reports whether other replicas may not get an event, since they hold only their shares of
// its kind. That this replica has the whole kind says nothing of them, unless it was declared whole.
func IsSplit(e change.Event) bool {
	view := storedOf(e.Latest()).view
	return view != nil && view.opts.Share != nil && !view.declared.Load()
}

// DeclareWhole says that every replica calls KeepWhole.
func (inf *Informer) DeclareWhole() { inf.declared.Store(true) }

// followShare has a split informer hold the share's present slots.
func (inf *Informer) followShare() {
	inf.layout.Lock()
	defer inf.layout.Unlock()
	if inf.Split() {
		inf.setWanted(inf.opts.Share.Slots())
	}
}

// KeepWhole has a split informer list the other namespaces, and keep them for good. It doesn't
// wait for that, but from now on the informer counts as synced only when it has them.
// reason completes "since", in the log.
func (inf *Informer) KeepWhole(reason string) {
	if !inf.Split() {
		return
	}
	inf.layout.Lock()
	defer inf.layout.Unlock()
	if !inf.whole.Swap(true) {
		inf.wholeSince = reason
		inf.setWanted(slots.All)
		inf.logWhole()
	}
}

// logWhole is called under layout. An informer that has yet to run has no logger, and so says it then.
func (inf *Informer) logWhole() {
	if inf.wholeSince != "" {
		inf.Logger().Info("This replica caches the kind in all namespaces, in spite of ShardByNamespace", "since", inf.wholeSince)
	}
}

// setWanted is called under layout.
func (inf *Informer) setWanted(wanted slots.Set) {
	inf.wanted = wanted
	inf.mu.Lock()
	defer inf.mu.Unlock()
	for _, p := range inf.Partitions() {
		if p.split != nil {
			p.want(wanted)
		}
	}
	inf.forgetUndecodable()
	inf.checkSynced()
}

// AwaitWhole returns when an informer that had synced before KeepWhole has the other namespaces
// too, or has stopped. One that had not says so itself.
func (inf *Informer) AwaitWhole() {
	if closed(inf.synced) {
		_ = inf.WaitFor(context.Background(), inf.goal())
	}
}

// goal returns the channel that is closed when the informer has synced.
func (inf *Informer) goal() chan struct{} {
	if inf.whole.Load() {
		return inf.complete
	}
	return inf.synced
}
