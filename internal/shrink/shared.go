package shrink

import (
	"runtime"
	"sync"
	"weak"
)

// Shared gives all who ask for a key the same value, and forgets it when none of them holds it any more.
// The zero value is empty. It is safe for concurrent use.
type Shared[K comparable, V any] struct {
	mu     sync.Mutex
	values Map[K, weak.Pointer[V]]
}

// Get returns the value of key, which create makes if there is none. Nobody waits for another's
// create, so two may run at once, and then one result is dropped.
func (s *Shared[K, V]) Get(key K, create func() *V) *V {
	if v := s.loadOrStore(key, nil); v != nil {
		return v
	}
	return s.loadOrStore(key, create())
}

func (s *Shared[K, V]) loadOrStore(key K, created *V) *V {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.values.Get(key).Value(); v != nil || created == nil {
		return v
	}
	s.values.Set(key, weak.Make(created))
	runtime.AddCleanup(created, s.forget, key)
	return created
}

func (s *Shared[K, V]) forget(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values.Get(key).Value() == nil {
		s.values.Delete(key)
	}
}
