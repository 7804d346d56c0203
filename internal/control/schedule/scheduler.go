package schedule

import (
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/hooks"
)

// Options configures a Scheduler.
type Options[K comparable] struct {
	// QueueOptions with IgnorePriorities stand in for client-go's queue, in which a key's
	// timer outlasts an earlier run.
	QueueOptions[K]
	// Custom, if set, is the user's queue. It then orders the keys and counts their failures,
	// and the entries have the rest.
	Custom workqueue.TypedRateLimitingInterface[K]
	// FreeSteps is after how many runs that write a key in a hot loop is slowed. Zero means never.
	FreeSteps int
	// OnCause is told of each cause, once it is decided on.
	OnCause func(K, Cause, Decision)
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
	own     *Queue[K, keyState]
	custom  PriorityQueue[K] // may be nil
	onCause func(K, Cause, Decision)

	// The queue's mu guards these.
	rules   rules
	running int
}

// New returns a scheduler that knows no keys. It has no goroutine.
func New[K comparable](options Options[K]) *Scheduler[K] {
	s := &Scheduler[K]{onCause: options.OnCause}
	if options.Custom != nil {
		s.custom = withPriorities(options.Custom)
		options.QueueOptions = QueueOptions[K]{Meter: options.Meter}
	}
	s.own = NewQueue[K, keyState](options.QueueOptions)
	s.rules = rules{causeIndex: newCauseIndex(s.own.start), freeSteps: options.FreeSteps}
	return s
}

// Queue returns the queue that orders the keys. What is added to it directly has no cause.
func (s *Scheduler[K]) Queue() PriorityQueue[K] {
	if s.custom != nil {
		return s.custom
	}
	return s.own
}

// Add asks for a run of key. With a delay or back-off in o, that is the cause, and stands.
func (s *Scheduler[K]) Add(key K, c Cause, o AddOpts) {
	now := time.Now()
	switch {
	case o.RateLimited:
		c = Cause{Trigger: Retry, Source: c.Source, At: now}
	case o.After > 0:
		c = Cause{Trigger: Timer, Source: c.Source, At: now.Add(o.After)}
	default:
		c.Trigger, c.At = TriggerOf(c.Change), now
	}
	s.wake(key, hashOf(key), &c, o, now)
}

func (s *Scheduler[K]) wake(key K, hash uint32, c *Cause, o AddOpts, now time.Time) {
	u, limit := &update{Event: c.Change}, s.own.askLimiter(key, o)
	d, result := s.decide(key, hash, c, u, o, limit, now)
	if result == needsDiff {
		u.diff()
		d, result = s.decide(key, hash, c, u, o, limit, now)
	}
	if result == isHeld {
		return
	}
	s.onCause(key, *c, d)
	switch o.After += d.Delay; {
	case s.custom == nil || d.LeftToRetry:
	case o == AddOpts{}:
		s.custom.Add(key)
	default:
		s.custom.AddWithOpts(o, key)
	}
}

// progress says how far decide has got.
type progress uint8

const (
	decided   progress = iota
	isHeld             // the key is running, and Finish will decide
	needsDiff          // nothing has changed: the event's objects must be compared first, without the lock
)

func (s *Scheduler[K]) decide(key K, hash uint32, c *Cause, u *update, o AddOpts, limit time.Duration, now time.Time) (Decision, progress) {
	q := s.own
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.table.entry(key, hash)
	if k := e.state.details; k != nil && !k.running && k.history != nil && u.compared == nil && k.history.compares(u.Event) {
		return Decision{}, needsDiff
	}
	d, held := s.rules.wake(&e.state, c, u, o, now)
	if held {
		return d, isHeld
	}
	if o.After += d.Delay; s.custom == nil && !d.LeftToRetry {
		q.add(e, o, limit, now.Sub(q.start))
	}
	return d, decided
}

// Run is one run of a key.
type Run[K comparable] struct {
	Key      K
	Priority int
	Start
	hash uint32
}

// Start describes the start of a run.
type Start struct {
	Began  time.Time
	Causes []Cause // at least one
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

// Outcome is how a run ended.
type Outcome struct {
	Ended  time.Time
	Writes []hooks.Write
	Err    error
	// BackingOff says that the run failed, and that its retry has been added.
	BackingOff bool
}

// Next waits for a key to run, and reports false once the queue is shut down.
// Finish or Skip must follow.
func (s *Scheduler[K]) Next() (run Run[K], ok bool) {
	if s.custom != nil {
		var shutdown bool
		if run.Key, run.Priority, shutdown = s.custom.GetWithPriority(); shutdown {
			return run, false
		}
	}
	ok = s.begin(&run)
	run.Needless = run.unfiltered != nil && run.unfiltered.allMended()
	return run, ok
}

func (s *Scheduler[K]) begin(run *Run[K]) bool {
	q := s.own
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.custom == nil && !q.awaitReady() {
		return false
	}
	run.Began = time.Now()
	var e *entry[K, keyState]
	if s.custom != nil {
		e = q.table.entry(run.Key, hashOf(run.Key))
	} else {
		var waited time.Duration
		e, waited = q.table.take(run.Began.Sub(q.start))
		q.options.Meter.Taken(waited)
		run.Key, run.Priority = e.key, e.priority
	}
	run.hash = e.hash
	s.rules.begin(&e.state, &run.Start)
	s.running++
	return true
}

// Finish ends a run, whose retry or timer has been added, and decides on the events that came meanwhile.
func (s *Scheduler[K]) Finish(run *Run[K], o Outcome) {
	if s.own.options.IgnorePriorities && !run.earlyTimer.IsZero() {
		s.Add(run.Key, Cause{}, AddOpts{After: max(time.Until(run.earlyTimer), 1)})
	}
	s.finish(run, o)
}

// Skip ends a run that didn't take place. The key's failures start again.
func (s *Scheduler[K]) Skip(run *Run[K]) {
	s.Queue().Forget(run.Key)
	s.finish(run, Outcome{Ended: run.Began})
}

func (s *Scheduler[K]) finish(run *Run[K], o Outcome) {
	q, now := s.own, s.own.now()
	q.mu.Lock()
	held := s.rules.end(&q.table.entry(run.Key, run.hash).state, &run.Start, o)
	if len(held) == 0 {
		s.release(run, now)
	}
	q.mu.Unlock()

	// The key stays with its worker while these are judged, so that they lead to one run.
	for i := range held {
		s.wake(run.Key, run.hash, &held[i].cause, held[i].opts, o.Ended)
	}
	if len(held) > 0 {
		q.mu.Lock()
		s.release(run, q.now())
		q.mu.Unlock()
	}
	if s.custom != nil {
		s.custom.Done(run.Key)
	}
}

// release takes a key back from its worker. The caller holds the lock.
func (s *Scheduler[K]) release(run *Run[K], now time.Duration) {
	e := s.own.table.entry(run.Key, run.hash)
	k := e.state.detailed()
	switch h := k.history; {
	case h == nil:
	case h.empty():
		k.forgetHistory()
	case h.awaitsRun():
	case h.expiry == nil:
		key := run.Key
		h.expiry = time.AfterFunc(h.retention(), func() { s.expire(key, h) })
	default:
		h.expiry.Reset(h.retention())
	}
	e.state.shrink()
	s.own.done(e, now)
	s.running--
}

// expire forgets what a key has written, unless it has become busy again.
func (s *Scheduler[K]) expire(key K, h *history) {
	q := s.own
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.table.entry(key, hashOf(key))
	if k := e.state.details; k != nil && k.history == h && !k.running && !h.awaitsRun() {
		k.forgetHistory()
		e.state.shrink()
	}
	q.table.tidy(e)
}

func (d *details) forgetHistory() {
	if d.history != nil && d.history.expiry != nil {
		d.history.expiry.Stop()
	}
	d.history = nil
}

// StartWork says that the controller's sources have synced, and that its workers start.
func (s *Scheduler[K]) StartWork() {
	s.own.mu.Lock()
	defer s.own.mu.Unlock()
	s.rules.working = true
}

// State returns what there is to do. It visits every key.
func (s *Scheduler[K]) State() State {
	q := s.own
	q.mu.Lock()
	state := State{Started: s.rules.working, Running: s.running}
	for e := range q.table.entries.all {
		s.rules.count(&e.state, &state)
	}
	q.mu.Unlock()
	state.Queued = s.Queue().Len()
	return state
}

// Hurry queues at once the keys that wait for a retry, a timer or the end of a delay.
func (s *Scheduler[K]) Hurry() {
	q, now := s.own, s.own.now()
	var keys []K
	q.mu.Lock()
	for e := range q.table.entries.all {
		if e.state.hasCause() && e.place != ready {
			e.state.timer = min(e.state.timer, now)
			keys = append(keys, e.key)
		}
	}
	q.mu.Unlock()
	for _, key := range keys {
		s.Queue().Add(key)
	}
}

// Close shuts the queue down, and stops all timers. No key may be running.
func (s *Scheduler[K]) Close() {
	s.Queue().ShutDown()
	q := s.own
	q.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	for e := range q.table.entries.all {
		if e.state.details != nil {
			e.state.forgetHistory()
		}
	}
}
