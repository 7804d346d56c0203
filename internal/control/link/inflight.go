package link

import (
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
)

// inFlight carries events past a queue of the user's, which takes only keys and forwards
// them, perhaps changed, to the controller's:
//
//	source ── event ──▶ handler ── key ──▶ the user's queue ── key ──▶ Queue
//	   └───────────────────────── inFlight ──────────────────────────────┘
//
// A key that reaches the Queue while a handler is at work is taken to be that handler's. That
// is an inference: another goroutine may add a key just then, which would wait for its retry if
// the event is an echo. So it is made only as far as the source's past allows:
//
//   - An event explains each key once, so the second of two adds wakes the key in any case.
//   - Once a key has come with no handler at work, an event explains only its own object's key.
//   - If an event had led to no key before that, keys may come late, and none is explained.
type inFlight struct {
	used atomic.Bool // spares the adds of all other sources the lock

	mu      sync.Mutex
	flights []*flight
	// unanswered says that some event has led to no key during its flight.
	unanswered bool
	// strays says that some key has come outside any flight, and deferred that it may have been such an event's.
	strays, deferred bool
	warned           bool
}

// flight is an event whose handler is at work.
type flight struct {
	event    change.Event
	priority *int
	keys     map[any]bool // that it has explained
}

func (in *inFlight) begin(f *flight) (end func()) {
	in.used.Store(true)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.flights = append(in.flights, f)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.flights = slices.DeleteFunc(in.flights, func(other *flight) bool { return other == f })
		in.unanswered = in.unanswered || f.keys == nil
	}
}

// match returns the flight that has led to key, which names an object, or nil.
func (l *Link) match(key any, name types.NamespacedName) *flight {
	f, warn := l.inFlight.match(key, name)
	if warn {
		l.Log.Info("Warning: a source has a queue of its own, and Vane can't tell which events its keys come from. They run as usual, "+
			"but without a cause or low priority, and the events of their own writes skip their back-off. "+
			"Let that queue pass on each key before its Add returns, and give each inner source, and the keys that come from none, a Watch of their own", "source", l.Source.Name)
	}
	return f
}

func (in *inFlight) match(key any, name types.NamespacedName) (_ *flight, warn bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.flights) == 0 {
		in.strays, in.deferred = true, in.deferred || in.unanswered
	}
	candidates := in.flights
	if len(candidates) > 1 || in.strays {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(f *flight) bool {
			return f.event.Latest() == nil || f.event.Latest().Key() != name
		})
	}
	if in.deferred || len(in.flights) > 0 && len(candidates) != 1 {
		warn, in.warned = !in.warned, true
		return nil, warn
	}
	if len(candidates) == 0 || candidates[0].keys[key] {
		return nil, false
	}
	f := candidates[0]
	if f.keys == nil {
		f.keys = map[any]bool{}
	}
	f.keys[key] = true
	return f, false
}
