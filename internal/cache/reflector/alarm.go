package reflector

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/vane/vane/internal/backoff"
)

var (
	errSilent     = errors.New("the server has gone silent")
	errUnfinished = errors.New("the server never finished a streaming list")
)

// alarm cancels a request that keeps its caller waiting. It is set and paused around
// every event, so it touches its timer only when the deadline moves closer.
type alarm struct {
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	timer    *time.Timer
	rings    time.Time // when the timer fires; zero if it is not running
	since    time.Time // when it was set
	deadline time.Time // zero while paused
	cause    error
}

func newAlarm(ctx context.Context, silence time.Duration) (context.Context, *alarm) {
	ctx, cancel := context.WithCancelCause(ctx)
	a := &alarm{cancel: cancel}
	a.timer = time.AfterFunc(silence, a.ring)
	a.set(silence, errSilent)
	return ctx, a
}

func (a *alarm) set(after time.Duration, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.since = time.Now()
	a.deadline, a.cause = a.since.Add(after), cause
	if a.rings.IsZero() || a.deadline.Before(a.rings) {
		a.rings = a.deadline
		a.timer.Reset(after)
	}
}

// pause stops the clock while the caller, not the server, is the one who is busy.
func (a *alarm) pause() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deadline = time.Time{}
}

// silent returns how long the caller has been waiting.
func (a *alarm) silent() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.deadline.IsZero() {
		return 0
	}
	return time.Since(a.since)
}

// postpone moves the deadline of an alarm that is not paused to a later time.
func (a *alarm) postpone(after time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.deadline.IsZero() {
		a.deadline = time.Now().Add(after)
	}
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rings = a.deadline
	if a.deadline.IsZero() {
		return
	}
	if left := time.Until(a.deadline); left > 0 {
		a.timer.Reset(left)
	} else {
		a.cancel(a.cause)
	}
}

func (a *alarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timer.Stop()
	a.cancel(nil)
	// The runtime may keep a stopped timer until it is due, and this one must not keep the context's values.
	a.deadline, a.cancel = time.Time{}, func(error) {}
}

// keepQuietWatch postpones the alarm for as long as a silent watch has nothing to deliver.
// The server sends bookmarks only while its watch cache is past the version that the watch
// began at, which for a quiet kind may be never.
func (r *Reflector) keepQuietWatch(ctx context.Context, running *sync.WaitGroup, alarm *alarm) {
	half, first := r.opts.IdleTimeout/2, "" // the first version during this silence
	backoff.Repeat(ctx, running, half, func() time.Duration {
		if left := half - alarm.silent(); left > 0 {
			first = ""
			return left
		}
		if version, err := cachedVersion(ctx, r.source); err == nil {
			// The version must stand still: one that grows, yet stays below ours, may mean a restore.
			if first = cmp.Or(first, version); version == first && r.sink.Current(version) {
				alarm.postpone(r.opts.IdleTimeout)
			}
		}
		return half
	})
}
