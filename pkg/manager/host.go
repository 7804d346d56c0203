package manager

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
)

// host is the manager as its controllers see it.
type host struct {
	m *manager
	// added counts the runnables that Add has taken, and warmers those with a Warmup.
	added, warmers atomic.Int64
	starting       atomic.Int32
	// opaque says that the leader's work has a runnable or a source that may have sources
	// inside, and keepCold that one of those must not be warmed.
	opaque, keepCold atomic.Bool
}

func (h *host) Cluster() *hooks.Cluster { return h.m.hooks }
func (h *host) Starting() *atomic.Int32 { return &h.starting }
func (h *host) Elects() bool            { return h.m.election.elector != nil }

func (h *host) AddOpaqueSource(warm bool) {
	if !warm {
		h.keepCold.Store(true)
	}
	h.opaque.Store(true)
}

// Adopt can't recognize c in a wrapper, so it looks at what Add has taken meanwhile.
func (h *host) Adopt(c replica.Controller, add func() error) error {
	added, warmers := h.added.Load(), h.warmers.Load()
	if err := add(); err != nil || h.added.Load() == added {
		return err
	}
	return c.JoinHost(h, h.warmers.Load() != warmers)
}

func (h *host) OnEveryReplica(name string, work func(context.Context) error) {
	h.m.groups[replicaWork].add(task{name: name, run: work})
}

// prefillRetries paces the looks for work that is added late, and for kinds that the server lacks.
var prefillRetries = backoff.Doubling{First: 50 * time.Millisecond, Limit: 10 * time.Second}

// prefill has a standby fill the caches of the sources that no controller has claimed, if
// there is anything that could hold them. A CacheSyncTimeout after the election, it stops
// the informers that are still unused.
func (h *host) prefill(ctx context.Context) error {
	for attempt := 0; h.m.hooks.Term.Load() == nil && !h.keepCold.Load(); attempt++ {
		if h.opaque.Load() && h.prefillCaches() {
			break
		}
		if !backoff.Sleep(ctx, prefillRetries.Delay(attempt)) {
			return nil
		}
	}
	select {
	case <-ctx.Done():
	case <-h.m.election.elected:
	}
	if backoff.Sleep(ctx, h.m.cacheSyncTimeout()) {
		for _, c := range h.m.hooks.Caches() {
			c.DropPrefilled()
		}
	}
	return nil
}

func (h *host) prefillCaches() (done bool) {
	done = true
	for _, c := range h.m.hooks.Caches() {
		done = c.Prefill() && done
	}
	return done
}
