package inspector

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// eventID is the same for one change of an object, through whichever sources and informers it has come.
type eventID struct {
	kind    schema.GroupKind
	key     schedule.Name
	version store.Version
	is      existence
}

func (c *cause) event() (_ eventID, known bool) {
	if c.source == nil || c.version == store.NoVersion {
		return eventID{}, false
	}
	return eventID{c.source.kind.GroupKind(), c.key, c.version, c.proves}, true
}

// narrator puts the entries of one timeline into the API's form. It knows which entry first had an
// event, or a version of an object, so that it tells neither as news twice.
type narrator struct {
	changes    *changeCache
	firstEvent map[eventID]*entry
	firstWrite map[writeID]writeIn
}

// writeIn is a write of an entry, by its index.
type writeIn struct {
	entry *entry
	index int
}

// precedes reports whether w had its response before the other was sent.
func (w writeIn) precedes(other writeIn) bool {
	if w.entry == other.entry {
		return w.index < other.index
	}
	return !w.entry.at.Add(w.entry.took).After(other.entry.at)
}

type writeID struct {
	object  api.Object
	version store.Version
}

// newNarrator takes the entries of the timeline, and all of the history, both newest first.
func (in *Inspector) newNarrator(timeline, history []*entry) *narrator {
	n := &narrator{&in.changes, map[eventID]*entry{}, map[writeID]writeIn{}}
	for _, e := range timeline {
		for i := range e.causes {
			if id, known := e.causes[i].event(); known {
				n.firstEvent[id] = e
			}
		}
		for i, w := range e.writes() {
			if w.version != store.NoVersion {
				n.firstWrite[writeID{w.Object, w.version}] = writeIn{e, i}
			}
		}
	}
	for _, e := range history {
		for i, w := range slices.Backward(e.writes()) {
			if id := (writeID{w.Object, w.version}); n.firstWrite[id].entry != nil {
				n.firstWrite[id] = writeIn{e, i}
			}
		}
	}
	return n
}

func (n *narrator) entry(e *entry) api.Entry {
	s := &e.subject
	described := api.Entry{Number: e.number, Time: e.at, Controller: s.controller.name}
	if s.source != nil {
		described.Filtered = &api.Filtered{Cause: n.cause(e, 0), Predicate: e.predicate + 1}
		return described
	}
	r := &api.Reconcile{Key: s.controller.object(s.key), Wait: e.wait.Seconds(), Duration: e.took.Seconds(), Result: api.Success}
	r.Causes = n.causes(e)
	if o := e.outcome; o != nil {
		r.ID, r.Result, r.Error, r.RequeueAfter, r.MoreWrites = string(o.id), o.result, o.err, o.requeueAfter.Seconds(), o.moreWrites
		for i, w := range o.writes {
			r.Writes = append(r.Writes, w.Write)
			if first, known := n.firstWrite[writeID{w.Object, w.version}]; known && first.precedes(writeIn{e, i}) {
				r.Writes[i].Outcome = api.ChangedNothing
			}
		}
	}
	described.Reconcile = r
	return described
}

func (n *narrator) causes(e *entry) []api.Cause {
	causes := make([]api.Cause, len(e.causes))
	for i := range causes {
		causes[i] = n.cause(e, i)
	}
	return causes
}

func (n *narrator) cause(e *entry, index int) api.Cause {
	c := &e.causes[index]
	described := api.Cause{Trigger: string(c.trigger), Others: c.others, Change: n.changes.of(e, index)}
	if c.source != nil {
		described.Via = cmp.Or(c.via, c.source.described.Name)
		if c.source.kind.Kind != "" || c.key.Name != "" {
			described.Object = new(c.object())
		}
	}
	if id, known := c.event(); known && n.firstEvent[id] != nil && n.firstEvent[id] != e {
		described.SameAs = n.firstEvent[id].at
	}
	return described
}

// explain reads a key's entry in the scheduler anew, with the causes of its next run and its place in line.
func (n *narrator) explain(c *controller, key *keyState) (causes []api.Cause, position *api.Position) {
	x := c.described.Explain(key.name)
	key.next = x.Pending
	e := newEntry(time.Time{})
	c.addCauses(e, key.name, x.Causes)
	if p := x.Position; p != nil {
		position = &api.Position{Ahead: p.Ahead, Higher: p.Higher, OtherNamespaces: p.OtherTenants, Workers: c.described.Workers}
		if p.ClusterLimit != keyqueue.Unlimited {
			position.ClusterWorkers = &p.ClusterLimit
		}
	}
	return n.causes(e), position
}
