package handover

import (
	"context"
	"errors"
)

// ErrNotYet is a [Warmer]'s answer while it waits for something that may well be absent.
var ErrNotYet = errors.New("the optional kind is not installed")

// Covers reports whether a cache will be caught up at a hand-over. Any other must not be
// filled early, since only a list after the election keeps it from being stale.
type Covers func(cache any) bool

// Standby is a runnable of the leader that can prepare on the other replicas.
type Standby interface {
	// StandBy keeps the caches that it needs filled, until it is started or ctx ends.
	StandBy(ctx context.Context, covers Covers)
}

// Warmer is a source of events that reads from a cache.
type Warmer interface {
	// Warm starts filling that cache. It neither waits for it, nor calls a handler.
	Warm(ctx context.Context, covers Covers) error
}
