package controller

import (
	"time"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
)

// Taking turns is fair only while turns are short. So for as long as any cluster of a fleet is
// prompt, the slow ones together get half of the workers. If there are so many that they would
// have all, each rests after a long run, and so gets half of one worker's time, or less if it fails.

// maxRest is the longest that a slow cluster rests.
const maxRest = time.Minute

// slowShare returns how many of the workers each slow cluster may hold, and whether it must rest.
func slowShare(workers, slow, prompt int) (limit int, rests bool) {
	if prompt == 0 || slow == 0 {
		return keyqueue.Unlimited, false
	}
	return max(1, workers/2/slow), slow >= workers
}

// restAfter returns how long a slow cluster rests after a run, and after so many long ones in a row have failed.
func restAfter(took time.Duration, failures int) time.Duration {
	return min(maxRest, min(maxRest, took)<<min(failures, 8))
}

// shares are the branches of a controller that are at work, by their pace. They are guarded by its lock.
type shares[request comparable] struct {
	prompt int
	slow   map[*branch[request]]struct{}
}

// share is what decides how many workers a branch gets.
type share struct {
	pace     hooks.Pace
	rest     *time.Timer // nil unless it is resting
	failures int         // long runs in a row
}

func (s *share) setPace(pace hooks.Pace) {
	if s.pace = pace; pace == hooks.Silent {
		s.wake() // so that it starts afresh on its return
		s.failures = 0
	}
}

func (s *share) wake() {
	if s.rest != nil {
		s.rest.Stop()
		s.rest = nil
	}
}

func (b *branch[request]) works(at hooks.Pace) bool { return b.synced && !b.leaving && b.pace == at }

// change makes a change to the branch under its owner's lock, and sets the limits that follow from it.
func (b *branch[request]) change(edit func()) {
	fc := b.owner
	fc.lock.Lock()
	defer fc.lock.Unlock()
	if b.works(hooks.Prompt) {
		fc.prompt--
	}
	delete(fc.slow, b)
	edit()
	if b.works(hooks.Prompt) {
		fc.prompt++
	} else if b.works(hooks.Slow) {
		fc.slow[b] = struct{}{}
	}
	for slow := range fc.slow {
		slow.applyLimit()
	}
	if fc.branches[b.name] == b {
		b.applyLimit()
	}
}

func (b *branch[request]) applyLimit() {
	fc, limit := b.owner, 0
	switch {
	case b.rest != nil:
	case b.works(hooks.Prompt):
		limit = keyqueue.Unlimited
	case b.works(hooks.Slow):
		limit, _ = slowShare(fc.options.MaxConcurrentReconciles, len(fc.slow), fc.prompt)
	}
	fc.scheduler.Limit(b.name, limit)
}

// ran is told of each run, and lets a slow cluster rest after a long one.
func (b *branch[request]) ran(took time.Duration, hasFailed bool) {
	if took < hooks.SlowCall {
		return
	}
	fc := b.owner
	b.change(func() {
		if b.pace != hooks.Slow || !hasFailed {
			b.failures = 0
		}
		// change has taken b out of the count.
		if _, rests := slowShare(fc.options.MaxConcurrentReconciles, len(fc.slow)+1, fc.prompt); !rests || !b.works(hooks.Slow) {
			return
		}
		b.wake()
		b.rest = time.AfterFunc(restAfter(took, b.failures), func() { b.change(b.wake) })
		if hasFailed {
			b.failures++
		}
	})
}
