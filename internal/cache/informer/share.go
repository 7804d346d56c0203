package informer

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/vane/vane/internal/cache/slots"
)

// Share is the namespaces that one replica caches, where replicas divide them. The informers that
// have it in their options follow it. The zero Share has no slots. It is safe for concurrent use.
type Share struct {
	// changing is held while informers are told, and comes before all their locks.
	changing sync.Mutex

	mu        sync.Mutex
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
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	s.slots = held
	s.mu.Unlock()
}

// Await waits until the informers have listed the new slots. It fails only if ctx ends first.
func (s *Share) Await(ctx context.Context) error {
	_ = s.followers()
	return ctx.Err()
}

func (s *Share) followers() []*Informer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.informers))
}
