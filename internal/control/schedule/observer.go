package schedule

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
)

// Observer hears of the controllers that are started with a context that carries it.
type Observer interface {
	// Observe is called once for each controller, before its sources start.
	Observe(Controller) ControllerObserver
}

// Controller describes a controller.
type Controller struct {
	Name    string
	Workers int
	// NeedsLease says that it works only on the leader, and CustomQueue that a queue of the user's orders its keys.
	NeedsLease, CustomQueue bool

	// State, like the functions below, may be called at any time, from any goroutine. It stops
	// the workers while it visits each key.
	State func() State
	// Started and Queued are those of State, without that visit.
	Started func() bool
	Queued  func() int
	// Pending is [Scheduler.AllPending], and Explain is [Scheduler.Explain].
	Pending iter.Seq2[Name, Pending]
	Explain func(Name) Explanation
	// Obstacle returns why some of its sources can't watch yet, or nil.
	Obstacle func() error
	// Shard returns that of a key, if the controller is sharded and the name tells the key.
	Shard func(Name) (_ Shard, known bool)
	// Hurry queues at once the keys that wait for a retry, a timer or the end of a delay.
	Hurry func()
	// Replay gives its sources a create for each cached object, as after a restart, and waits for their handlers.
	Replay func(context.Context) error
	// LostWakeUps counts, by the event's kind, the keys that were queued for a replica which doesn't get that event.
	LostWakeUps func() map[string]uint64
}

// Shard is the slot of a key. Open says that this replica may reconcile in it now.
type Shard struct {
	Slot slots.Slot
	Open bool
}

// State is what a controller has to do. Each key counts at most once in each field.
type State struct {
	Started bool // its sources have synced, and its workers run
	Queued  int  // keys that are due, as the queue's Len counts them
	Running int
	Woken   int // keys for which an event waits, perhaps delayed as part of a hot loop
	Retries int // keys that back off
	Timers  int // keys that have asked for a run at a later time
	// NextTimer is when the first of those is due.
	NextTimer time.Time
}

// Name is a controller's key, or the name of an object. A key that is no reconcile.Request
// has only a Name, in the form of fmt.Sprint.
type Name struct {
	// Cluster is empty for the manager's own, and for a key of a controller that is in no fleet.
	Cluster string
	types.NamespacedName
}

// NameIn returns the name of an event's object, which it must have.
func NameIn(e change.Event) Name {
	cluster, _ := e.Cluster()
	return Name{cluster, e.Latest().Key()}
}

// Compare orders names by cluster, namespace and name.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Cluster, other.Cluster), cmp.Compare(n.Namespace, other.Namespace), cmp.Compare(n.Name, other.Name))
}

// ControllerObserver hears what one controller does. It is called from the controller's
// sources and workers, so it must be quick and safe for concurrent use.
//
// The events that it gets hold no decoded objects, and may be kept.
type ControllerObserver interface {
	// SourceStarting is called before a source starts. In a fleet it is called once for all clusters.
	SourceStarting(s *Source)
	// Woke is called for each cause of a key's next run.
	Woke(key Name, cause Cause)
	// Filtered is called for each event that the source's predicate at that index rejects.
	Filtered(s *Source, e change.Event, predicate int)
	// Slowed is called for each event that is delayed as part of a hot loop.
	Slowed(key Name, delay time.Duration)
	// Looping is called when a key is first slowed, and before that every few seconds
	// while it is suspected.
	Looping(key Name, loop Loop)
	Began(key Name, at time.Time)
	Finished(Report)
	// Dropped is called for a key that leaves the queue without a run.
	Dropped(key Name)
	// ClusterRemoved is called when a cluster has left the fleet, its last run has ended, and its
	// keys have been dropped. Another of that name may follow.
	ClusterRemoved(name string)
	// Stopped is the last call.
	Stopped()
}

// Loop describes a hot loop. It holds no values of the object.
type Loop struct {
	Kind   schema.GroupVersionKind
	Object Name
	// Paths are the fields that keep changing, sorted, as far as the key's events show them.
	Paths []string
	// Contested says that another writer keeps changing those fields too. Rival is
	// its field manager, if the cache holds managedFields.
	Contested bool
	Rival     string
	// Suspected says that the key still runs at full speed, since its work may yet end.
	Suspected bool
}

// Report describes a finished reconcile. Its slices must not be changed.
type Report struct {
	Key Name
	// ID is empty if the reconcile has logged nothing.
	ID     types.UID
	Causes []Cause
	Began  time.Time
	// Wait is the time from the first cause to Began. That of a retry begins when its back-off ends.
	Wait, Took time.Duration
	// Writes hold the bodies of patches, and so values of objects.
	Writes []hooks.Write

	Err          error
	Cancelled    bool // it returned only that its context had ended, as in a stop; Err is nil
	Retried      bool // the key backs off
	RequeueAfter time.Duration
}

type observersKey struct{}

// WithObserver returns a context that carries o, beside those that ctx has.
func WithObserver(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observersKey{}, append(slices.Clip(Observers(ctx)), o))
}

// Observers returns those that ctx carries.
func Observers(ctx context.Context) []Observer {
	observers, _ := ctx.Value(observersKey{}).([]Observer)
	return observers
}
