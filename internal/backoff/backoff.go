// Package backoff says how long to wait before the next attempt, and waits.
package backoff

import (
	"context"
	"sync"
	"time"
)

// Doubling is a delay that starts at First, and doubles with each failure up to Limit.
// It keeps no count, so that one value serves any number of keys or loops.
type Doubling struct{ First, Limit time.Duration }

// Delay returns the wait after a failure that follows so many earlier ones.
func (d Doubling) Delay(earlier int) time.Duration {
	if d.First > d.Limit>>earlier {
		return d.Limit
	}
	return d.First << earlier
}

// Sleep waits for d, unless ctx ends first. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Repeat calls step after pause, and again after each pause that it returns, until ctx ends.
// It returns at once, and counts in running until the end. A pause takes no goroutine.
func Repeat(ctx context.Context, running *sync.WaitGroup, pause time.Duration, step func() time.Duration) {
	running.Add(1)
	// The runtime may keep a stopped timer until it is due, and this one must not keep ctx's values.
	paused, cancel := context.WithTimeout(context.Background(), pause)
	detach := context.AfterFunc(ctx, cancel)
	context.AfterFunc(paused, func() {
		defer running.Done()
		detach()
		if ctx.Err() == nil {
			Repeat(ctx, running, step(), step)
		}
	})
}
