package schedule

import (
	"sync"
	"time"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/shrink"
)

const (
	// maxHeld is how many bytes the events may keep alive that wait for a running key's
	// verdict. Any more wake it.
	maxHeld = 8 << 20
	// heldSize is that of a heldEvent, and decodedSize a guess at objects that exist only decoded.
	heldSize, decodedSize = 256, 32 << 10
)

// Delay is how long an event waits before it wakes its key.
type Delay struct {
	Time time.Duration
	// Loop says that the key is in a hot loop. Otherwise the wait is to find that out.
	Loop bool
}

// Config connects a Pacer to its controller. The functions must not call the Pacer.
type Config[K comparable] struct {
	// Note is called once for each cause, with echoes marked, before its key is added.
	Note func(K, Cause)
	// Add puts key in the queue after a delay. A nil priority is the default.
	Add func(key K, priority *int, delay Delay)
	// OnEcho is called for each event that was left to the key's next retry.
	OnEcho func()
	// OnLoop is called when a key is first slowed, and before that every few seconds while
	// it is suspected. If nil, no key is ever slowed.
	OnLoop func(K, Loop)
}

// Pacer stands between a controller's sources and its queue. It never loses an
// event: it adds the key, now or within 5 s, unless a retry of the key is pending.
//
// It knows only the keys that are running, or have written and are backing off,
// queued, or a few seconds past their last run, or a minute in a loop.
type Pacer[K comparable] struct {
	config Config[K]

	mu   sync.Mutex // never held while waiting for a key's lock
	keys shrink.Map[K, *keyState]
}

type keyState struct {
	mu      sync.Mutex
	dropped bool // no longer in keys
	running bool
	// held are the events of the current run. The responses that tell which are
	// echoes may not have arrived yet, and the key can't run again before it ends.
	held      []heldEvent
	heldBytes int
	history   *history    // nil unless the key has written lately
	expiry    *time.Timer // drops an idle key
}

type heldEvent struct {
	cause    Cause
	priority *int
}

// New returns a Pacer that knows no keys.
func New[K comparable](config Config[K]) *Pacer[K] {
	return &Pacer[K]{config: config}
}

// lock returns key's state, locked. Without create, that is nil for an unknown key.
func (p *Pacer[K]) lock(key K, create bool) *keyState {
	for {
		p.mu.Lock()
		s := p.keys.Get(key)
		if s == nil && create {
			s = &keyState{}
			p.keys.Set(key, s)
		}
		p.mu.Unlock()
		if s == nil {
			return nil
		}
		s.mu.Lock()
		if !s.dropped {
			return s
		}
		s.mu.Unlock()
	}
}

// Wake asks for a run of key.
func (p *Pacer[K]) Wake(key K, cause Cause, priority *int) {
	s := p.lock(key, false)
	if s == nil {
		p.pass(key, heldEvent{cause, priority})
		return
	}
	defer s.mu.Unlock()
	switch {
	case !s.running:
		p.admit(key, s, heldEvent{cause, priority}, time.Now())
	case s.heldBytes < maxHeld:
		cause.Change = cause.Change.Undecoded()
		s.held = append(s.held, heldEvent{cause, priority})
		s.heldBytes += sizeOf(cause.Change)
	default:
		p.pass(key, heldEvent{cause, priority})
	}
}

// sizeOf returns how much memory an undecoded event keeps alive while it is held.
func sizeOf(e change.Event) int {
	_, bytes, known := informer.Keep(e)
	if !known && e.Latest() != nil {
		bytes = decodedSize
	}
	return heldSize + bytes
}

// pass adds key at once.
func (p *Pacer[K]) pass(key K, e heldEvent) {
	p.config.Note(key, e.cause)
	p.config.Add(key, e.priority, Delay{})
}

func (p *Pacer[K]) admit(key K, s *keyState, e heldEvent, now time.Time) {
	if s.history == nil {
		p.pass(key, e)
		return
	}
	v := s.history.judge(e.cause.Change, now)
	if v.echo {
		e.cause.Trigger = Echo
	}
	p.config.Note(key, e.cause)
	if v.leftToRetry {
		p.config.OnEcho()
	} else {
		p.config.Add(key, e.priority, v.delay)
	}
	if v.loop != nil {
		p.config.OnLoop(key, *v.loop)
	}
}

// Begin says that a worker has taken key. Finish must follow.
func (p *Pacer[K]) Begin(key K, _ time.Time) {
	s := p.lock(key, true)
	defer s.mu.Unlock()
	s.running = true
	if s.history != nil {
		s.history.woken = false
	}
}

// Outcome is how a run ended.
type Outcome struct {
	Began, Ended time.Time
	Writes       []hooks.Write
	// BackingOff says that the run failed, and that its retry is in the queue.
	BackingOff bool
}

// Finish says that key's run is over, and decides on the events that came meanwhile.
func (p *Pacer[K]) Finish(key K, o Outcome) {
	s := p.lock(key, true)
	defer s.mu.Unlock()
	s.running = false
	if s.history == nil && len(o.Writes) > 0 {
		s.history = newHistory(p.config.OnLoop != nil)
	}
	if s.history != nil {
		s.history.finish(o)
	}
	for _, e := range s.held {
		p.admit(key, s, e, o.Ended)
	}
	s.held, s.heldBytes = nil, 0

	switch {
	case s.history == nil || s.history.empty():
		p.drop(key, s)
	case s.history.awaitsRun():
	case s.expiry == nil:
		s.expiry = time.AfterFunc(s.history.patience(), func() { p.expire(key, s) })
	default:
		s.expiry.Reset(s.history.patience())
	}
}

func (p *Pacer[K]) expire(key K, s *keyState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dropped && !s.running && !s.history.awaitsRun() {
		p.drop(key, s)
	}
}

func (p *Pacer[K]) drop(key K, s *keyState) {
	s.dropped = true
	if s.expiry != nil {
		s.expiry.Stop()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys.Delete(key)
}

// Clear forgets all keys and stops their timers. No key may be running.
func (p *Pacer[K]) Clear() {
	p.mu.Lock()
	all := p.keys
	p.keys = shrink.Map[K, *keyState]{}
	p.mu.Unlock()
	for s := range all.Values() {
		s.mu.Lock()
		s.dropped = true
		if s.expiry != nil {
			s.expiry.Stop()
		}
		s.mu.Unlock()
	}
}
