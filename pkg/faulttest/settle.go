package faulttest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// idlePeriod is how often the operator's queues are looked at, which needs no request.
	idlePeriod = 10 * time.Millisecond
	// A key that has failed this many more times, with no change, will go on failing.
	retryRounds = 3
	// maxRounds is how often in one step the waiting keys may run and change something.
	maxRounds = 100
)

// activity counts the operator's events and the writes that change something.
type activity struct {
	count, inFlight atomic.Int64
	signal          chan struct{} // holds a token after count has grown
}

func (a *activity) note() {
	a.count.Add(1)
	select {
	case a.signal <- struct{}{}:
	default:
	}
}

// await returns when the count has passed seen, or after limit.
func (a *activity) await(ctx context.Context, seen int64, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for a.count.Load() == seen && ctx.Err() == nil {
		select {
		case <-a.signal:
		case <-ctx.Done():
		}
	}
}

// trend is how the state has moved between snapshots. Changes that no comparison
// would see, such as a heartbeat's, are none.
type trend struct {
	previous, current state
	text              string    // of current
	since             time.Time // when current was first seen
	activity          int64     // the count at the last quiet moment

	mu       sync.Mutex
	obstacle string // what was last found to be busy
}

func (tr *trend) observe(s state) (changed bool) {
	text := s.String()
	if changed = text != tr.text || tr.since.IsZero(); changed {
		tr.previous, tr.current, tr.text, tr.since = tr.current, s, text, time.Now()
	}
	return changed
}

func (tr *trend) blame(format string, kindOrName string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.obstacle = fmt.Sprintf(format, kindOrName)
}

// settle returns the state in which the operator has come to rest, or what is wrong with
// it. A wrong state gets Patience to change, since there is work that no queue shows.
func (t *trial) settle(ctx context.Context) (snapshot, error) {
	var calm time.Time // since when the state has been at rest
	for last := ""; ; last = t.trend.text {
		s, err := t.rest(ctx)
		if err != nil {
			return s, err
		}
		if calm.IsZero() || t.trend.text != last {
			t.late, calm = t.late || !calm.IsZero(), time.Now()
		}
		left := t.Patience - time.Since(calm)
		if err = t.judge(ctx, s); left <= 0 || err == nil && !t.patient {
			return s, err
		}
		t.activity.await(ctx, t.trend.activity, left)
	}
}

// rest waits until the operator is quiet, Kubernetes' controllers are done, and the keys
// that wait for a timer or a retry have run again without changing anything.
func (t *trial) rest(ctx context.Context) (snapshot, error) {
	for rounds, idleRounds := 0, 0; ; {
		op, before, err := t.awaitIdle(ctx)
		if err != nil {
			return snapshot{}, err
		}
		s, err := t.snapshot(ctx)
		if err != nil {
			return s, err
		}
		if t.trend.observe(stateOf(s, t.Ignore)) {
			idleRounds = 0
		}
		if t.awaitKubernetes(ctx, s) || t.activity.count.Load() != before || !t.caughtUp(ctx, op) {
			continue
		}
		waiting, idle := t.idle(op)
		if !idle || t.activity.count.Load() != before {
			continue
		}

		// The operator has seen all of s, and has nothing to do about it now.
		t.trend.activity = before
		switch {
		case rounds == maxRounds:
			return s, t.restless(fmt.Sprintf("it never settles: it is still changing things after %d requeues", maxRounds))
		case waiting.timers && idleRounds == 0, waiting.retries && idleRounds < retryRounds:
			rounds, idleRounds = rounds+1, idleRounds+1
			// A reconcile may run at any time, but one that looks at the clock needs its timer due.
			t.activity.await(ctx, before, waiting.soon)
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
func (t *trial) awaitIdle(ctx context.Context) (*instance, int64, error) {
	pause := time.NewTicker(idlePeriod)
	defer pause.Stop()
	for {
		before := t.activity.count.Load()
		select {
		case <-pause.C:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
		op := t.operator.Load()
		if _, idle := t.idle(op); idle && t.activity.count.Load() == before {
			return op, before, nil
		}
	}
}

// idle follows the path of an event, so that none can slip from a part that it has yet
// to look at into one that it has passed.
func (t *trial) idle(op *instance) (w waiting, ok bool) {
	if op == nil {
		return w, false
	}
	controllers, started := op.running()
	if !started {
		t.trend.blame("%s has not started", "the manager")
		return w, false
	}
	// At full speed, a loop soon ends or proves endless.
	if op.slowed.Swap(false) {
		op.hurry()
	}
	for _, inf := range op.informers() {
		if !inf.Drained() {
			t.trend.blame("an event handler for %s is running", inf.Kind().Kind)
			return w, false
		}
	}
	for _, c := range controllers {
		state := c.State()
		if !state.Started {
			t.trend.blame("the sources of controller %q have not synced; are all its CRDs installed?", c.Name)
			return w, false
		}
		if state.Queued+state.Running+state.Woken > 0 {
			t.trend.blame("controller %q has a reconcile running or queued", c.Name)
			return w, false
		}
		w.timers, w.retries = w.timers || state.Timers > 0, w.retries || state.Retries > 0
		if due := time.Until(state.NextTimer); state.Timers > 0 && due <= t.Patience {
			w.soon = max(w.soon, due)
		}
	}
	return w, t.activity.inFlight.Load() == 0 && !op.dead.Load()
}

// caughtUp takes a failed request for a cache that has not, since the operator may have crashed.
func (t *trial) caughtUp(ctx context.Context, op *instance) bool {
	errBehind := errors.New("it is behind the server")
	held := t.held()
	var checks errgroup.Group
	for _, inf := range op.informers() {
		if held != nil && inf.Resource() == held.resource || fleeting(inf.Resource()) {
			continue
		}
		checks.Go(func() error {
			ok, err := inf.CaughtUp(ctx)
			if !ok && ctx.Err() == nil {
				t.trend.blame("the cache of %s has not caught up", inf.Kind().Kind)
			}
			if !ok && err == nil {
				return errBehind
			}
			return err
		})
	}
	return checks.Wait() == nil
}

// snapshot reads what this run or a clean one has had to do with so far.
func (t *trial) snapshot(ctx context.Context) (snapshot, error) {
	t.mu.Lock()
	in := union(t.scope)
	t.mu.Unlock()
	if t.reference != nil {
		in = union(in, t.reference.scope(t.step))
	}
	return t.server.snapshot(ctx, t.namespace, in)
}

// restless returns the failure of a run that doesn't settle.
func (t *trial) restless(problem string) error {
	var lines []string
	if t.trend.previous != nil && time.Since(t.trend.since) < t.Timeout/2 {
		for _, line := range differences(t.trend.previous, t.trend.current) {
			lines = append(lines, "the last change: "+asChange.Replace(line))
		}
	}
	if len(lines) == 0 {
		lines = append(lines, t.trend.obstacle)
	}
	return fmt.Errorf("%s:\n\n%s", problem, indent(lines))
}
