package informer

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
)

// sharedObjects keeps the decoded objects that reads have asked to share. One that
// goes unread between two calls of age is dropped.
type sharedObjects struct {
	mu            sync.Mutex
	recent, older map[types.NamespacedName]sharedObject
}

type sharedObject struct {
	record *store.Record
	object runtime.Object
}

func (s *sharedObjects) get(r *store.Record, decoder store.Decoder) (runtime.Object, error) {
	key := r.Key()
	s.mu.Lock()
	entry, isRecent := s.recent[key]
	if !isRecent {
		entry = s.older[key]
	}
	s.mu.Unlock()

	if entry.record != r {
		object, err := decoder.Decode(r)
		if err != nil {
			return nil, err
		}
		entry, isRecent = sharedObject{r, object}, false
	}
	if !isRecent {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.recent == nil {
			s.recent = map[types.NamespacedName]sharedObject{}
		}
		s.recent[key] = entry
		delete(s.older, key)
	}
	return entry.object, nil
}

func (s *sharedObjects) age() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent, s.older = nil, s.recent
}
