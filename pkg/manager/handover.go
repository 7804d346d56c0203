package manager

import (
	"context"
	"slices"
	"time"

	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
)

// catchUpWait is how long workers wait for all caches to catch up. After that a kind
// whose list is slow holds up only those who read it.
const catchUpWait = 5 * time.Second

// handoverCaches returns the caches that can catch up with another replica.
func (m *manager) handoverCaches() []handover.Cache { return cachesAs[handover.Cache](m) }

// catchesUp is a handover.Covers.
func (m *manager) catchesUp(cache any) bool {
	found, ok := embedded.Find[handover.Cache](cache)
	return ok && slices.Contains(m.handoverCaches(), found)
}

// keepWarm has a standby fill the caches that r will need as the leader.
func (m *manager) keepWarm(r Runnable, name string) {
	if s, ok := r.(handover.Standby); ok && m.election.elector != nil {
		m.groups[replicaWork].add(task{name: "the standby of " + name, run: func(ctx context.Context) error {
			s.StandBy(ctx, m.catchesUp)
			return nil
		}})
	}
}

// beginTerm returns the context for the leader's work. From here on, no read of the
// caches is older than the previous leader's writes.
func (m *manager) beginTerm(base context.Context) context.Context {
	elector := m.election.elector
	if elector == nil {
		return base
	}
	term := &hooks.Term{Fence: elector.Fence(), Began: time.Now(), Completed: m.election.completed, Enlist: m.enlist}
	if written, succeeds := elector.Inherited(); succeeds {
		catchUp := handover.Require(m.handoverCaches(), written)
		waiting, done := context.WithTimeout(context.Background(), catchUpWait)
		term.CaughtUp = waiting.Done()
		m.groups[leaderWork].add(task{name: "the caches' catch-up", run: func(ctx context.Context) error {
			defer done()
			if err := catchUp(ctx); err != nil && ctx.Err() == nil {
				m.election.log.Error(err, "A cache has not caught up with the previous leader; its next read will try again")
			}
			return nil
		}})
	}
	m.groups[unmanagedWork].start(base)
	m.election.term.Store(term)
	return hooks.WithTerm(base, &m.election.term)
}

// enlist is the term's Enlist.
func (m *manager) enlist(name string, stop context.CancelCauseFunc) (done func()) {
	finished := make(chan struct{})
	end := func() { stop(m.election.elector.Fence().Check()) }
	if !m.groups[unmanagedWork].add(task{name: name, run: func(ctx context.Context) error {
		defer context.AfterFunc(ctx, end)()
		<-finished
		return nil
	}}) {
		end()
	}
	return func() { close(finished) }
}
