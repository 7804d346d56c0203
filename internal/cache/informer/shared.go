package informer

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/store"
)

// decoded is a record's object, which nobody may change.
type decoded struct {
	record *store.Record
	object runtime.Object
}

// sharedObjects keeps the decoded objects that reads have asked to share. One that
// goes unread between two calls of age is dropped.
type sharedObjects struct {
	mu            sync.Mutex
	recent, older map[string]decoded // by key
}

func (s *sharedObjects) get(r *store.Record, decoder store.Decoder) (runtime.Object, error) {
	key := r.AppendKey(make([]byte, 0, 128))
	s.mu.Lock()
	entry, isRecent := s.recent[string(key)]
	if !isRecent {
		entry = s.older[string(key)]
	}
	s.mu.Unlock()

	if entry.record != r {
		object, err := decoder.Decode(r)
		if err != nil {
			return nil, err
		}
		entry, isRecent = decoded{r, object}, false
	}
	if !isRecent {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.recent == nil {
			s.recent = map[string]decoded{}
		}
		s.recent[string(key)] = entry
		delete(s.older, string(key))
	}
	return entry.object, nil
}

func (s *sharedObjects) age() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent, s.older = nil, s.recent
}
