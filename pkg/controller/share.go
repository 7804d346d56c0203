package controller

import (
	"time"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
)

// Taking turns is fair only while turns are short. So for as long as any cluster of a fleet is
// prompt, the slow ones together get half of the workers. If there are so many that they would
// have all, each rests after a long run, so that together they get half of the workers' time.

// maxRest is the longest that a slow cluster rests.
const maxRest = time.Minute

// slowLimit returns how many of the workers each slow cluster may hold.
func slowLimit(workers, slow, prompt int) int {
	if prompt == 0 || slow == 0 {
		return keyqueue.Unlimited
	}
	return max(1, workers/2/slow)
}

// restAfter returns how long a slow cluster rests after a long run.
func restAfter(took time.Duration, workers, slow, prompt int) time.Duration {
	if prompt == 0 || slow < workers {
		return 0
	}
	return min(maxRest, min(maxRest, took)*time.Duration(2*slow-workers)/time.Duration(workers))
}

// shares are the branches of a controller that are at work, by their pace. They are guarded by its lock.
type shares[request comparable] struct {
	prompt    int
	slow      map[*branch[request]]struct{}
	slowLimit int // that each of those was last given
}

// share is what decides how many workers a branch gets.
type share struct {
	pace hooks.Pace
	rest *time.Timer // nil unless it is resting
}

func (s *share) wake() {
	if s.rest != nil {
		s.rest.Stop()
		s.rest = nil
	}
}

// standing is the cluster's pace, as the sharing counts it.
func (b *branch[request]) standing() hooks.Pace {
	switch {
	case !b.synced || b.leaving:
		return hooks.Silent
	case b.rest != nil && b.pace == hooks.Prompt: // which it may be only because it makes no calls
		return hooks.Slow
	}
	return b.pace
}

// change makes a change to the branch under its owner's lock, and sets the limits that follow from it.
func (b *branch[request]) change(edit func()) {
	fc := b.owner
	fc.lock.Lock()
	defer fc.lock.Unlock()
	if b.standing() == hooks.Prompt {
		fc.prompt--
	}
	delete(fc.slow, b)
	edit()
	switch b.standing() {
	case hooks.Prompt:
		fc.prompt++
	case hooks.Slow:
		fc.slow[b] = struct{}{}
	case hooks.Silent:
		b.wake() // It starts afresh if it returns.
	}
	if limit := slowLimit(fc.options.MaxConcurrentReconciles, len(fc.slow), fc.prompt); limit != fc.slowLimit {
		fc.slowLimit = limit
		for slow := range fc.slow {
			slow.applyLimit()
		}
	}
	if fc.branches[b.name] == b {
		b.applyLimit()
	}
}

func (b *branch[request]) applyLimit() {
	limit := 0
	switch standing := b.standing(); {
	case standing == hooks.Prompt:
		limit = keyqueue.Unlimited
	case standing == hooks.Slow && b.rest == nil:
		limit = b.owner.slowLimit
	}
	b.owner.scheduler.Limit(b.name, limit)
}

// ran is told of each run, and lets a slow cluster rest after a long one.
func (b *branch[request]) ran(took time.Duration) {
	if took < hooks.SlowCall {
		return
	}
	fc := b.owner
	b.change(func() {
		// change has taken b out of the count.
		if rest := restAfter(took, fc.options.MaxConcurrentReconciles, len(fc.slow)+1, fc.prompt); rest > 0 && b.standing() == hooks.Slow {
			b.wake()
			b.rest = time.AfterFunc(rest, func() { b.change(b.wake) })
		}
	})
}
