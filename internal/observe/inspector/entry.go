package inspector

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

const (
	maxWrites = 32
	// maxPinned is how much of the history one entry's records may take. Its further
	// events keep only their names.
	maxPinned = 4 << 20

	// The sizes of the structures, rounded up, for the history's account.
	entrySize   = 384 // with its item
	causeSize   = 160
	outcomeSize = 128
	writeSize   = 208
	// ownerSize allows for the name that ownerName may later store in the entry of a filtered event.
	ownerSize = 272
)

// entry is a finished reconcile or, if its subject has a source, a filtered event, which
// is then its one cause. Once it is in the history, only the field owner changes.
type entry struct {
	subject subject
	number  uint64 // zero unless it is in the history
	size    int    // the most memory that it keeps alive

	at         time.Time
	wait, took time.Duration
	causes     []cause
	first      [1]cause // spares most entries a second allocation
	outcome    *outcome // nil for a reconcile that did nothing more than succeed

	predicate int
	owner     atomic.Pointer[string] // see ownerName
}

// cause is a schedule.Cause that holds nothing of unknown size.
type cause struct {
	trigger schedule.Trigger
	source  *sourceID     // nil for a retry or a timer of the controller's own
	key     schedule.Name // only a cluster if it names no object
	via     string        // empty unless it has come through several sources
	others  int
	// version is that of the object, if it has changed. proves is unproven if the cause names none.
	version store.Version
	proves  existence
	// What has changed is in one of these, or not known.
	kept   informer.Kept
	change *api.Change
}

type outcome struct {
	id           types.UID
	err          string
	result       api.Result
	requeueAfter time.Duration
	writes       []write
	moreWrites   int
}

type write struct {
	api.Write
	version store.Version // at which it has left its object, if that is known
	proves  existence
}

func (c *cause) object() api.Object { return objectOf(c.source.kind.GroupKind(), c.key) }

func (e *entry) writes() []write {
	if e.outcome == nil {
		return nil
	}
	return e.outcome.writes
}

// objects yields those that the entry's writes and events name, the latest first.
func (e *entry) objects(yield func(api.Object, existence) bool) {
	for _, w := range slices.Backward(e.writes()) {
		if w.Object.Name != "" && !yield(w.Object, w.proves) {
			return
		}
	}
	for _, c := range slices.Backward(e.causes) {
		if c.source != nil && c.source.kind.Kind != "" && c.key.Name != "" && !yield(c.object(), c.proves) {
			return
		}
	}
}

func newEntry(at time.Time) *entry {
	e := &entry{at: at, size: entrySize}
	e.causes = e.first[:0]
	return e
}

// addCause keeps the records of the event if they can tell more than its name does.
func (e *entry) addCause(c cause, event change.Event, worthKeeping bool) {
	if len(e.causes) > 0 {
		e.size += 2 * causeSize // append leaves room
	}
	e.size += len(c.via)
	if event.Latest() != nil {
		c.key, c.proves = schedule.NameIn(event), present
		if event.New == nil {
			c.proves = gone
		}
		if !schedule.Unchanged(event) {
			c.version = store.ParseVersion(event.Latest().ResourceVersion())
		}
		if !worthKeeping || !e.keep(&c, event) {
			c.key = cloneKey(c.key)
			e.size += len(c.key.Namespace) + len(c.key.Name)
		}
	}
	e.causes = append(e.causes, c)
}

// setSubject is called after addCause, so that it can share the key's strings with the first cause.
func (e *entry) setSubject(s subject) {
	if len(e.causes) > 0 && e.causes[0].key == s.key {
		s.key = e.causes[0].key
	} else {
		s.key = cloneKey(s.key)
		e.size += len(s.key.Namespace) + len(s.key.Name)
	}
	e.subject = s
}

// keep reports whether c now holds the event's records. Objects that exist only
// decoded have no known size, so they are compared at once.
func (e *entry) keep(c *cause, event change.Event) bool {
	kept, bytes, ok := informer.Keep(event)
	switch {
	case !ok:
		c.change = new(changeOf(event))
		e.size += sizeOfChange(c.change)
	case e.size+bytes <= maxPinned:
		c.kept = kept
		e.size += bytes + bytes/4 // the allocator rounds up
		return true
	}
	return false
}

func (e *entry) setOutcome(r *schedule.Report, errText string) {
	if r.ID == "" && r.Err == nil && !r.Retried && !r.Cancelled && r.RequeueAfter == 0 && len(r.Writes) == 0 {
		return
	}
	kept := r.Writes[:min(len(r.Writes), maxWrites)]
	e.outcome = &outcome{
		id: r.ID, err: errText, result: resultOf(r), requeueAfter: r.RequeueAfter,
		writes: make([]write, len(kept)), moreWrites: len(r.Writes) - len(kept),
	}
	e.size += outcomeSize + len(r.ID) + len(errText)
	for i, w := range kept {
		// The kind of an unstructured object may be part of a larger allocation too.
		kind := schema.GroupKind{Group: strings.Clone(w.Kind.Group), Kind: strings.Clone(w.Kind.Kind)}
		written := write{Write: api.Write{
			Verb: string(w.Verb), Object: objectOf(kind, cloneKey(schedule.Name{Cluster: w.Cluster, NamespacedName: w.Key})), Version: strings.Clone(w.Kind.Version),
			Subresource: w.Subresource, Outcome: notableOutcomes[w.Outcome], Error: redact.Error(w.Err),
		}}
		switch w.Outcome {
		case change.Created, change.Updated, change.Unchanged:
			written.version, written.proves = store.ParseVersion(w.Version), present
		case change.Removed:
			written.proves = gone
		}
		if written.version != store.NoVersion && written.version == w.CachedVersion {
			written.Outcome = api.ChangedNothing
		}
		e.outcome.writes[i] = written
		e.size += writeSize + len(w.Kind.Group) + len(w.Kind.Kind) + len(w.Key.Namespace) + len(w.Key.Name) + len(written.Error)
	}
}

var notableOutcomes = map[change.Outcome]api.WriteOutcome{change.Unchanged: api.ChangedNothing, change.Unknown: api.MayHaveBeenStored}

func resultOf(r *schedule.Report) api.Result {
	switch {
	case r.Cancelled:
		return api.Cancelled
	case r.Err != nil && r.Retried:
		return api.Error
	case r.Err != nil:
		return api.TerminalError
	case r.Retried:
		return api.Requeue
	case r.RequeueAfter > 0:
		return api.RequeueAfter
	default:
		return api.Success
	}
}

func kindOf(kind schema.GroupKind) api.Kind { return api.Kind{Group: kind.Group, Kind: kind.Kind} }

func objectOf(kind schema.GroupKind, key schedule.Name) api.Object {
	return api.Object{Kind: kindOf(kind), Cluster: key.Cluster, Namespace: key.Namespace, Name: key.Name}
}
