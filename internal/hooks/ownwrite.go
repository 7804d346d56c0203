package hooks

import (
	"slices"
	"sync"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/embedded"
)

// WriteObserver is a cache that shows writes before its watch delivers them.
type WriteObserver interface {
	// Server names the API server that it watches.
	Server() string
	// BeginWrite is called before the request is sent, and what it returns after.
	BeginWrite(Write) (finish func([]change.WriteResult))
}

// Writer is a client that tells observers of its writes.
type Writer interface {
	// OwnWrites returns nil if the client was told not to.
	OwnWrites() *Audience
}

// Audience is the observers of one client. It is safe for concurrent use.
type Audience struct {
	server    string
	mu        sync.Mutex
	observers []WriteObserver
}

// NewAudience returns an empty audience for the writes to a server.
func NewAudience(server string) *Audience { return &Audience{server: server} }

// Join adds the observer that cache is or wraps, if it watches the same server.
func (a *Audience) Join(cache any) {
	observer, ok := embedded.Find[WriteObserver](cache)
	if a == nil || !ok || observer.Server() != a.server {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.observers, observer) {
		a.observers = append(a.observers, observer)
	}
}

// Empty reports whether nobody hears of the writes. A nil audience is empty.
func (a *Audience) Empty() bool {
	if a == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.observers) == 0
}

// Begin announces a write. Call finish with what [Write.Finish] returns.
func (a *Audience) Begin(w Write) (finish func([]change.WriteResult)) {
	a.mu.Lock()
	observers := a.observers
	a.mu.Unlock()
	finishers := make([]func([]change.WriteResult), len(observers))
	for i, observer := range observers {
		finishers[i] = observer.BeginWrite(w)
	}
	return func(results []change.WriteResult) {
		for _, finish := range finishers {
			finish(results)
		}
	}
}
