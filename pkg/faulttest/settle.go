package faulttest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
)

const (
	// idlePeriod is how often the operator's queues are looked at, which needs no request.
	idlePeriod = 10 * time.Millisecond
	// A key that has failed this many more times, with no change, will go on failing.
	retryRounds = 3
	// maxRounds is how often in one step the waiting keys may run and change something.
	maxRounds = 100
)

// errDown says that there is no operator to wait for until a later step.
var errDown = errors.New("the operator is down")

// activity counts the operator's events and the writes that change something.
type activity struct {
	count, inFlight atomic.Int64
}

func (a *activity) note() { a.count.Add(1) }

// await returns when the count has passed seen, or after limit.
func (a *activity) await(ctx context.Context, seen int64, limit time.Duration) {
	_ = wait.PollUntilContextTimeout(ctx, idlePeriod, limit, true, func(context.Context) (bool, error) { return a.count.Load() != seen, nil })
}

// progress is how the state has moved between snapshots. Changes that no comparison
// would see, such as a heartbeat's, are none.
type progress struct {
	previous, current state
	text              string    // of current
	since             time.Time // when current was first seen
	activity          int64     // the count at the last quiet moment

	mu   sync.Mutex
	busy string // what was last found to be busy
}

func (p *progress) observe(s state) (changed bool) {
	text := s.String()
	if changed = text != p.text || p.since.IsZero(); changed {
		p.previous, p.current, p.text, p.since = p.current, s, text, time.Now()
	}
	return changed
}

func (p *progress) noteBusy(format string, kindOrName string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy = fmt.Sprintf(format, kindOrName)
}

// settle returns the state in which the operator has stopped working, or what is wrong with
// it. A wrong state gets Patience to change, since there is work that no queue shows.
func (r *run) settle(ctx context.Context) (snapshot, error) {
	var stableSince time.Time // since when the state has not changed
	for last := ""; ; last = r.progress.text {
		s, err := r.awaitQuiet(ctx)
		if err != nil {
			return s, err
		}
		if stableSince.IsZero() || r.progress.text != last {
			r.late, stableSince = r.late || !stableSince.IsZero(), time.Now()
		}
		left := r.Patience - time.Since(stableSince)
		if err = r.judge(ctx, s); left <= 0 || err == nil && !r.patient {
			return s, err
		}
		r.activity.await(ctx, r.progress.activity, left)
	}
}

// awaitQuiet waits until the operator is quiet, Kubernetes' controllers are done, and the keys
// that wait for a timer or a retry have run again without changing anything.
func (r *run) awaitQuiet(ctx context.Context) (snapshot, error) {
	for rounds, idleRounds := 0, 0; ; {
		op, before, err := r.awaitIdle(ctx)
		if err != nil {
			return snapshot{}, err
		}
		s, err := r.snapshot(ctx)
		if err != nil {
			return s, err
		}
		if r.progress.observe(stateOf(s, r.Ignore)) {
			idleRounds = 0
		}
		if r.awaitKubernetes(ctx, s) || r.activity.count.Load() != before || !r.caughtUp(ctx, op) {
			continue
		}
		waiting, idle := r.idle(op)
		if !idle || r.activity.count.Load() != before {
			continue
		}

		// The operator has seen all of s, and has nothing to do about it now.
		r.progress.activity = before
		switch {
		case rounds == maxRounds:
			return s, r.notSettled(fmt.Sprintf("it never settles: it is still changing things after %d requeues", maxRounds))
		case waiting.timers && idleRounds == 0, waiting.retries && idleRounds < retryRounds:
			rounds, idleRounds = rounds+1, idleRounds+1
			// A reconcile may run at any time, but one that looks at the clock needs its timer due.
			r.activity.await(ctx, before, waiting.soon)
			op.hurry()
		default:
			return s, nil
		}
	}
}

// waiting describes the keys that are to run later.
type waiting struct {
	timers, retries bool
	soon            time.Duration // until the last of the controllers' next timers within Patience
}

// hurry runs the keys that wait for a retry or a timer.
func (op *instance) hurry() {
	controllers, _ := op.running()
	for _, c := range controllers {
		c.Hurry()
	}
}

// awaitIdle returns the operator and the count of its activity, once that has stood
// still between two looks. This only saves requests: an event may still be on its way.
func (r *run) awaitIdle(ctx context.Context) (*instance, int64, error) {
	for {
		before := r.activity.count.Load()
		if !backoff.Sleep(ctx, idlePeriod) {
			return nil, 0, ctx.Err()
		}
		if r.down() {
			return nil, 0, errDown
		}
		op := r.operator.Load()
		if _, idle := r.idle(op); idle && r.activity.count.Load() == before {
			return op, before, nil
		}
	}
}

// idle reports whether the operator has nothing to do now. It checks handlers, queues and
// writes in the order in which work passes through them, so that none slips past unseen.
func (r *run) idle(op *instance) (w waiting, ok bool) {
	if op == nil {
		return w, false
	}
	controllers, started := op.running()
	if !started {
		r.progress.noteBusy("%s has not started", "the manager")
		return w, false
	}
	// The delays of a hot loop are skipped, so that it soon ends or proves endless.
	if op.slowed.Swap(false) {
		op.hurry()
	}
	if name := r.world.caller.Load(); name != nil {
		r.progress.noteBusy("the call %q has not returned; does its function make another?", *name)
		return w, false
	}
	for _, inf := range op.informers() {
		if !inf.Drained() {
			r.progress.noteBusy("an event handler for %s is running", inf.Kind().Kind)
			return w, false
		}
	}
	for _, c := range controllers {
		state := c.State()
		if !state.Started {
			r.progress.noteBusy("the sources of controller %q have not synced; are all its CRDs installed?", c.Name)
			return w, false
		}
		if state.Queued+state.Running+state.Woken > 0 {
			r.progress.noteBusy("controller %q has a reconcile running or queued", c.Name)
			return w, false
		}
		w.timers, w.retries = w.timers || state.Timers > 0, w.retries || state.Retries > 0
		if due := time.Until(state.NextTimer); state.Timers > 0 && due <= r.Patience {
			w.soon = max(w.soon, due)
		}
	}
	return w, r.activity.inFlight.Load() == 0 && !op.dead.Load()
}

// caughtUp reports whether each cache holds what the server does. A failed request counts
// as a no and not as an error, since the operator may just have crashed.
func (r *run) caughtUp(ctx context.Context, op *instance) bool {
	errBehind := errors.New("it is behind the server")
	held := r.holding()
	var checks errgroup.Group
	for _, inf := range op.informers() {
		if held && inf.Resource() == r.fault.resource || untracked(inf.Resource()) {
			continue
		}
		checks.Go(func() error {
			ok, err := inf.CaughtUp(context.WithValue(ctx, ownRequest{}, true))
			if !ok && ctx.Err() == nil {
				r.progress.noteBusy("the cache of %s has not caught up", inf.Kind().Kind)
			}
			if !ok && err == nil {
				return errBehind
			}
			return err
		})
	}
	return checks.Wait() == nil
}

// snapshot reads what this run or a clean one has touched so far.
func (r *run) snapshot(ctx context.Context) (snapshot, error) {
	r.mu.Lock()
	in := union(r.scope)
	r.mu.Unlock()
	if r.baseline != nil {
		in = union(in, r.baseline.scope(r.step))
	}
	s, err := r.server.snapshot(ctx, r.namespace, in)
	s.objects = append(s.objects, r.world.objects()...)
	return s, err
}

// notSettled returns the failure of a run that doesn't settle.
func (r *run) notSettled(problem string) error {
	var lines []string
	if r.progress.previous != nil && time.Since(r.progress.since) < r.Timeout/2 {
		for _, line := range differences(r.progress.previous, r.progress.current) {
			lines = append(lines, "the last change: "+asChange.Replace(line))
		}
	}
	if len(lines) == 0 {
		lines = append(lines, r.progress.busy)
	}
	return fmt.Errorf("%s:\n\n%s", problem, indent(lines))
}
