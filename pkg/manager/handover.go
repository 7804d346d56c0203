package manager

import (
	"context"
	"time"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
)

// catchUpWait is how long workers wait for all caches to catch up. After that a kind
// whose list is slow holds up only those who read it.
const catchUpWait = 5 * time.Second

// handoverCaches returns the caches that can catch up with another replica.
func (m *manager) handoverCaches() (all []handover.Cache) {
	for _, c := range m.hooks.Caches() {
		all = append(all, c)
	}
	return all
}

// beginTerm returns the context for the leader's work. From here on, no read of the
// caches is older than the previous leader's writes.
func (m *manager) beginTerm(base context.Context) context.Context {
	elector := m.election.elector
	if elector == nil {
		return base
	}
	term := &hooks.Term{Fence: elector.Fence(), Began: time.Now(), Completed: m.election.completed, Drain: m.drain, Enlist: m.enlist}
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
	m.hooks.Term.Store(term)
	return hooks.WithTerm(base, &m.hooks.Term)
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
