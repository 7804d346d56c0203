package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/fielddiff"
	"github.com/vane/vane/internal/control/keyqueue"
)

// Trigger is the sort of a cause. The values label a metric.
type Trigger string

// The sorts of causes.
const (
	Created     Trigger = "create"
	Updated     Trigger = "update"
	Deleted     Trigger = "delete"
	Echo        Trigger = "echo" // a change that the key's own write provably made
	InitialList Trigger = "initial_list"
	Resync      Trigger = "resync"
	Retry       Trigger = "retry"
	Timer       Trigger = "timer"
	TakeOver    Trigger = "take_over" // the key's slot has come to this replica
	// Requested is a key that came without a change of a cached object, as from a channel.
	Requested Trigger = "source"
	// Unknown is a run whose cause Vane didn't see, or gave to the run before.
	Unknown Trigger = "unknown"
)

// Triggers lists them all.
var Triggers = []Trigger{Created, Updated, Deleted, Echo, InitialList, Resync, Retry, Timer, TakeOver, Requested, Unknown}

// Source describes one source of a controller. There is one value for each, so pointers compare.
type Source struct {
	// Name says how it was set up, such as "Owns", "TrackReads" or "source.Channel".
	Name string
	// Kind is empty for a source that has none, or many.
	Kind schema.GroupVersionKind
	// Tracks says that it wakes keys for what their own reconciles have read.
	Tracks bool
}

// Describer is a source that can say what it watches.
type Describer interface {
	Describe() Source
}

// Cause is why a key was added to a controller's queue. A source sets Change, if it
// has one, and the scheduler sets Trigger and At.
type Cause struct {
	Change  change.Event
	Trigger Trigger
	Source  *Source   // nil for what the controller itself asked for
	At      time.Time // for a timer, when it is due
	// Via names all sources of an event that has come through several, as in "Owns and TrackReads".
	Via string
	// Others counts further causes of this trigger and source, of which nothing else is kept.
	Others int
	// Unfiltered is set if the event has skipped predicates, because its object doesn't decode.
	Unfiltered Unfiltered
	// Inferred says that the key came through a queue of the user's, and most likely for Change.
	Inferred bool
	// Plain says that the key came by Add, AddAfter or AddRateLimited. A queue of the user's then gets it
	// by that method too, and otherwise by AddWithOpts, since it may override only some of them.
	Plain bool
}

// Unfiltered says which keys an event queues that has skipped predicates.
type Unfiltered uint8

const (
	// UnfilteredSelf queues the key of the event's own object.
	UnfilteredSelf Unfiltered = iota + 1
	// UnfilteredOthers queues owners, or whichever keys the user's handler chooses.
	UnfilteredOthers
)

// Unchanged reports whether an event is of the initial list or a resync.
func Unchanged(e change.Event) bool { return e.InitialList || e.Resync }

var lowPriority = new(keyqueue.LowPriority)

// PriorityOf returns the priority at which Vane's handlers and sources add the keys of an
// event: low if nothing has changed, and otherwise nil, the default. The result must
// not be changed.
func PriorityOf(e change.Event) *int {
	if Unchanged(e) {
		return lowPriority
	}
	return nil
}

// TriggerOf returns the sort of an event, which may be the zero one.
func TriggerOf(e change.Event) Trigger {
	switch {
	case e.Replay != 0:
		return TakeOver
	case e.InitialList:
		return InitialList
	case e.Resync:
		return Resync
	case e.Old == nil && e.New == nil:
		return Requested
	case e.Old == nil:
		return Created
	case e.New == nil:
		return Deleted
	default:
		return Updated
	}
}

// String describes the cause of a key that has no cluster.
func (c Cause) String() string { return c.Describe("") }

// Describe returns a form such as "update of Deployment shop/web in cluster eu-1 by kubectl-edit via Owns".
// The manager's cluster is mentioned only to a key of another. It unpacks the object to find the field manager.
func (c Cause) Describe(keyCluster string) string { return c.Description(keyCluster).String() }

// Description is the text of a cause, whose field manager is yet to be found. It keeps the two
// sides of one event.
type Description struct {
	Start, End string              // before and after the field manager
	Event      func() change.Event // nil if there is none to find
}

// String unpacks the objects.
func (d Description) String() string {
	if d.Event != nil {
		if manager := fielddiff.ManagerOf(d.Event()); manager != "" {
			return d.Start + " by " + manager + d.End
		}
	}
	return d.Start + d.End
}

// Description is the part of Describe that unpacks nothing.
func (c Cause) Description(keyCluster string) (d Description) {
	var b strings.Builder
	b.Grow(96)
	if c.Trigger == Requested {
		b.WriteString("request")
	} else {
		b.WriteString(strings.ReplaceAll(string(c.Trigger), "_", " "))
	}
	kind := c.Change.Kind.Kind
	if kind == "" && c.Source != nil {
		kind = c.Source.Kind.Kind
	}
	if obj := c.Change.Latest(); obj != nil {
		b.WriteString(" of " + strings.TrimSpace(kind+" "+strings.TrimPrefix(obj.Key().String(), "/")))
	} else if kind != "" {
		b.WriteString(" of " + kind)
	}
	if cluster, known := c.Change.Cluster(); cluster != "" {
		b.WriteString(" in cluster " + cluster)
	} else if known && keyCluster != "" {
		b.WriteString(" in the manager's cluster")
	}
	if e := c.Change; e.New != nil && !Unchanged(e) {
		d.Event = func() change.Event { return e }
		if sides, _, ok := informer.Keep(e); ok {
			d.Event = sides.Event // which lets go of the informer
		}
	}
	before := b.Len()
	if c.Source != nil {
		b.WriteString(" via " + cmp.Or(c.Via, c.Source.Name))
	}
	if c.Others > 0 {
		fmt.Fprintf(&b, ", and %d more", c.Others)
	}
	d.Start, d.End = b.String()[:before], b.String()[before:]
	return d
}
