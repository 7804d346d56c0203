// Package schedule decides when each key of a controller runs, and remembers why.
//
// All that is known of a key is one entry of a [keyqueue.Queue], under one lock: when it is due,
// its priority, its failures, the causes of its next run, and what it has lately written. The
// decisions are plain functions of their inputs and the time:
//
//	keyState    why a key is to run                      key.go, causes.go, repeats.go
//	history     which events it has brought on itself    history.go, echo.go, loop.go
//
// [Scheduler] carries them out, and tells from the same entry why a key has not run yet (pending.go).
// The lock is the last in any order: under it no objects are
// compared, and no observer, rate limiter or queue of the user's is called.
package schedule

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/hooks"
)

// Options configures a Scheduler.
type Options[K comparable] struct {
	// Queue with IgnorePriorities stands in for client-go's, in which a key's timer outlasts
	// an earlier run.
	Queue keyqueue.Options[K]
	// Custom, if set, is the user's queue. It then orders the keys and counts their failures,
	// and the entries have the rest.
	Custom workqueue.TypedRateLimitingInterface[K]
	// DampLoops says whether a key in a hot loop is slowed.
	DampLoops bool
	// OnCause is told of each cause, once it is decided on.
	OnCause func(K, Cause, Decision)
	// OnlyExceptions spares OnCause the causes whose Decision is the zero one.
	OnlyExceptions bool
}

// Decision is what becomes of an event. Most wake their key at once. The exceptions are those
// that the key has brought on itself: the echo of its own write while it backs off, and the
// events of a hot loop.
type Decision struct {
	Echo bool
	// LeftToRetry says that the key was not queued, since its retry is.
	LeftToRetry bool
	// Delay is how long the key waits, 5 s at most. If Slowed, the key is in a hot loop.
	// Otherwise the wait is to find that out.
	Delay  time.Duration
	Slowed bool
	// Loop is set when a key is first slowed, and before that every few seconds while it is suspected.
	Loop *Loop
}

// Scheduler stands between a controller's sources and its workers. It never loses an event: it
// queues the key, now or within 5 s, unless a retry of the key is pending.
//
// It knows only the keys that are queued, running or backing off, and those that have written
// and are a few seconds past their last run, or a minute in a loop.
type Scheduler[K comparable] struct {
	own            *keyqueue.Queue[K, keyState]
	custom         keyqueue.Interface[K] // may be nil
	keepsTimers    bool
	onCause        func(K, Cause, Decision)
	onlyExceptions bool

	rules    rules // guarded by own's lock
	clock    clock
	sweepDue atomic.Int64 // when forgetDropped may look again, as a time since rules.start
	stopping sync.Once
}

// New returns a scheduler that knows no keys. It has no goroutine.
func New[K comparable](o Options[K]) *Scheduler[K] {
	s := &Scheduler[K]{onCause: o.OnCause, onlyExceptions: o.OnlyExceptions, rules: rules{causeIndex: newCauseIndex(time.Now()), damp: o.DampLoops}}
	if o.Custom != nil {
		s.custom = keyqueue.WithPriorities(o.Custom)
		o.Queue = keyqueue.Options[K]{Meter: o.Queue.Meter, TenantOf: o.Queue.TenantOf}
	}
	s.own, s.keepsTimers = keyqueue.New[K, keyState](o.Queue), o.Queue.IgnorePriorities
	return s
}

// Queue returns the queue that orders the keys. What is added to it directly has no cause.
func (s *Scheduler[K]) Queue() keyqueue.Interface[K] {
	if s.custom != nil {
		return s.custom
	}
	return s.own
}

// Add asks for a run of key. With a delay or back-off in o, that is the cause, and stands.
func (s *Scheduler[K]) Add(key K, c Cause, o keyqueue.AddOpts) {
	now, lags := s.clock.now(), informer.LagsBehind(c.Change)
	switch {
	case o.RateLimited:
		c = Cause{Trigger: Retry, Source: c.Source, At: now, Plain: c.Plain}
	case o.After > 0:
		c = Cause{Trigger: Timer, Source: c.Source, At: now.Add(o.After), Plain: c.Plain}
	default:
		c.Trigger, c.At = TriggerOf(c.Change), now
	}
	if s.custom != nil {
		s.forgetDropped(now)
	}
	s.wake(key, &c, lags, o, now)
}

// forgetDropped looks, at most once in dropTime, for keys that the user's queue has filtered out or
// replaced by others. No run would ever take their causes. While that queue has a backlog, any key may be in it.
func (s *Scheduler[K]) forgetDropped(now time.Time) {
	elapsed := now.Sub(s.rules.start)
	if elapsed < time.Duration(s.sweepDue.Load()) {
		return
	}
	if s.custom.Len() > 0 {
		s.sweepDue.Store(int64(elapsed + time.Second)) // Len may be too costly for each add
		return
	}
	s.sweepDue.Store(int64(elapsed + dropTime))
	s.own.Each(func(e *keyqueue.Entry[K, keyState]) {
		if s.rules.overdue(&e.State, now) {
			e.State.forgetHistory()
			e.State = keyState{}
		}
	})
}

func (s *Scheduler[K]) wake(key K, c *Cause, lags informer.Lags, o keyqueue.AddOpts, now time.Time) {
	u, limit := &update{Event: c.Change}, s.own.AskLimiter(key, o)
	d, result := s.decide(key, c, lags, u, o, limit, now)
	if result == needsDiff {
		u.prepare()
		d, result = s.decide(key, c, lags, u, o, limit, now)
	}
	if result == isHeld {
		return
	}
	if !s.onlyExceptions || d != (Decision{}) {
		s.onCause(key, *c, d)
	}
	o.After += d.Delay
	switch {
	case s.custom == nil || d.LeftToRetry:
	case c.Plain && o.Priority == nil:
		keyqueue.AddPlainly(s.custom, o, key)
	default:
		s.custom.AddWithOpts(o, key)
	}
}

// progress says how far decide has got.
type progress uint8

const (
	decided   progress = iota
	isHeld             // the key is running: it keeps a place in line, and Finish will decide
	needsDiff          // nothing has changed: the event's objects must be compared first, without the lock
)

func (s *Scheduler[K]) decide(
	key K, c *Cause, lags informer.Lags, u *update, o keyqueue.AddOpts, limit time.Duration, now time.Time,
) (Decision, progress) {
	e := s.own.Lock(key)
	defer s.own.Unlock(e)
	if k := e.State.details; k != nil && k.phase != reconciling && k.history != nil && u.compared == nil && k.history.compares(u) {
		return Decision{}, needsDiff
	}
	e.State.noteLags(lags)
	d, held := s.rules.wake(&e.State, c, u, o, now)
	if held {
		s.own.ReserveLocked(e, o, now)
		return d, isHeld
	}
	if e.State.brief&s.rules.retries != 0 && s.overtakesRetry(e, c, d, now) {
		s.rules.cancelRetry(&e.State, c.At)
	}
	if s.custom == nil && !d.LeftToRetry {
		o.After += d.Delay
		s.own.AddLocked(e, o, limit, now)
	}
	return d, decided
}

// overtakesRetry reports whether c makes the key of a locked entry run before its back-off ends.
// A queue of the user's doesn't tell when that is, so there any event does.
func (s *Scheduler[K]) overtakesRetry(e *keyqueue.Entry[K, keyState], c *Cause, d Decision, now time.Time) bool {
	if c.Trigger == Retry || c.Trigger == Timer || d.LeftToRetry || e.Ready() {
		return false
	}
	return !e.Delayed() || s.own.DueLocked(e).After(now.Add(d.Delay))
}

// Task is a key that a worker has taken.
type Task[K comparable] struct {
	Key      K
	Priority int
	Start
}

// Start describes the start of a run.
type Start struct {
	Began  time.Time
	Causes []Cause // at least one
	// Lags is what informers had yet to show of the events, and of those that a run before has left unread.
	Lags informer.Lags
	// Needless says that the key was queued only for objects that didn't decode, and that
	// those are mended or gone.
	Needless bool

	earlyTimer time.Time // when the key's timer is due, if the run comes before that
	unfiltered *unfiltered
}

// Wait returns the time from the first cause to the start.
func (s *Start) Wait() (wait time.Duration) {
	for i := range s.Causes {
		wait = max(wait, s.Began.Sub(s.Causes[i].At))
	}
	return wait
}

// End describes the end of a run.
type End struct {
	Ended  time.Time
	Writes []hooks.Write
	Err    error
	// BackingOff says that the run failed, and that its retry has been added.
	BackingOff bool
}

// Next waits for a key to run, and reports false once the queue is shut down.
// Finish or Skip must follow.
func (s *Scheduler[K]) Next() (t Task[K], ok bool) {
	var e *keyqueue.Entry[K, keyState]
	var backedOffUntil time.Time
	if s.custom == nil {
		if e, t.Began = s.own.LockNext(); e == nil {
			return t, false
		}
		t.Key, t.Priority = e.Key, e.Priority
		if e.State.brief&s.rules.retries != 0 {
			backedOffUntil = s.own.DueLocked(e)
		}
	} else {
		var shutdown bool
		if t.Key, t.Priority, shutdown = s.custom.GetWithPriority(); shutdown {
			return t, false
		}
		e, t.Began = s.own.Lock(t.Key), time.Now()
	}
	s.rules.begin(&e.State, &t.Start)
	s.own.Unlock(e)
	t.Causes = withoutRepeats(t.Causes)
	if !backedOffUntil.IsZero() {
		countFrom(backedOffUntil, t.Causes)
	}
	t.Needless = t.unfiltered != nil && t.unfiltered.allMended()
	return t, true
}

// Finish ends a run, whose retry or timer has been added, and decides on the events that came meanwhile.
func (s *Scheduler[K]) Finish(t *Task[K], end End) {
	if s.keepsTimers && !t.earlyTimer.IsZero() {
		s.Add(t.Key, Cause{}, keyqueue.AddOpts{After: max(time.Until(t.earlyTimer), 1)})
	}
	s.finish(t, end)
}

// Skip ends a run that didn't take place.
func (s *Scheduler[K]) Skip(t *Task[K]) { s.finish(t, End{Ended: t.Began}) }

func (s *Scheduler[K]) finish(t *Task[K], end End) {
	unread := t.Lags.Remaining()
	e := s.own.Lock(t.Key)
	if held := s.rules.end(&e.State, &t.Start, end); len(held) > 0 {
		// The key stays with its worker while these are judged, so that they lead to one run.
		s.own.Unlock(e)
		for i := range held {
			s.wake(t.Key, &held[i].cause, nil, held[i].opts, end.Ended)
		}
		e = s.own.Lock(t.Key)
	}
	if e.State.hasCause() {
		e.State.noteLags(unread) // the next run, such as a retry, goes on with this one's work
	}
	s.release(e)
	s.own.Unlock(e)
	if s.custom != nil {
		s.custom.Done(t.Key)
	}
}

// release takes the key of a locked entry back from its worker.
func (s *Scheduler[K]) release(e *keyqueue.Entry[K, keyState]) {
	k := e.State.detailed()
	k.phase = waiting
	switch h := k.history; {
	case h == nil:
	case h.empty():
		k.forgetHistory()
	case h.awaitsRun():
	case h.expiry == nil:
		key := e.Key
		h.expiry = time.AfterFunc(h.retention(), func() { s.expire(key, h) })
	default:
		h.expiry.Reset(h.retention())
	}
	e.State.shrink()
	s.own.DoneLocked(e)
}

// expire forgets what a key has written, unless it has become busy again.
func (s *Scheduler[K]) expire(key K, h *history) {
	e := s.own.Lock(key)
	defer s.own.Unlock(e)
	if k := e.State.details; k != nil && k.history == h && k.phase == waiting && !h.awaitsRun() {
		k.forgetHistory()
		e.State.shrink()
	}
}

// Limit lets at most so many keys of a cluster run at once: see [keyqueue.Queue.Limit].
// It doesn't bind a queue of the user's.
func (s *Scheduler[K]) Limit(cluster string, workers int) { s.own.Limit(cluster, workers) }

// Drop forgets all that is known of the keys that match and aren't running, and returns those. It calls
// match under the lock. A queue of the user's forgets their failures, but still hands them out.
func (s *Scheduler[K]) Drop(match func(K) bool) []K {
	// With a queue of the user's, only the phase tells that a key is running.
	idleMatch := func(key K, k *keyState) bool { return (k.details == nil || k.phase == waiting) && match(key) }
	return s.forgetFailures(s.own.Drop(idleMatch, (*keyState).forgetHistory))
}

// DropCluster forgets a cluster's limit, and is Drop for its keys.
func (s *Scheduler[K]) DropCluster(cluster string) []K {
	return s.forgetFailures(s.own.DropCluster(cluster, (*keyState).forgetHistory))
}

func (s *Scheduler[K]) forgetFailures(keys []K) []K {
	for _, key := range keys {
		s.Queue().Forget(key)
	}
	return keys
}

// StartWork says that the controller's sources have synced, and that its workers start.
func (s *Scheduler[K]) StartWork() { s.rules.working.Store(true) }

// Working reports whether StartWork has been called.
func (s *Scheduler[K]) Working() bool { return s.rules.working.Load() }

// State returns what there is to do. It visits every key.
func (s *Scheduler[K]) State() State {
	state := State{Started: s.Working()}
	s.own.Each(func(e *keyqueue.Entry[K, keyState]) { s.rules.count(&e.State, &state) })
	state.Queued = s.Queue().Len()
	return state
}

// Hurry queues at once the keys that wait for a retry, a timer or the end of a delay.
func (s *Scheduler[K]) Hurry() {
	var keys []K
	now := time.Since(s.rules.start)
	s.own.Each(func(e *keyqueue.Entry[K, keyState]) {
		if e.State.hasCause() && !e.Ready() {
			e.State.timer = min(e.State.timer, now)
			keys = append(keys, e.Key)
		}
	})
	for _, key := range keys {
		s.Queue().Add(key)
	}
}

// ShutDown shuts the queue down once, however often it is called: the user's may panic the second time.
func (s *Scheduler[K]) ShutDown() { s.stopping.Do(s.Queue().ShutDown) }

// Close shuts the queue down, and stops all timers. No key may be running.
func (s *Scheduler[K]) Close() {
	s.ShutDown()
	s.own.ShutDown()
	s.own.Each(func(e *keyqueue.Entry[K, keyState]) { e.State.forgetHistory() })
}
