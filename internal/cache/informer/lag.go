package informer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file keeps a reconcile from reading a version older than the event that woke it. That
// can happen only between siblings: informers of one resource, each with a watch of its own.
//
//	  what happens                        call        the key's Lags  the typed store
//	1 the metadata watch delivers v7      LagsBehind  typed needs v7  shows v5
//	2 the key runs, and reads the type    await       the same        shows v5; the read waits
//	3 the typed watch delivers v7                     none            shows v7; the read goes on
//
// If step 3 doesn't come in time, the store is invalidated up to v7, and the read asks the server.

const (
	// lagWait is for how long after an event a read waits for a sibling's watch.
	lagWait = 500 * time.Millisecond
	// maxLags is how many objects a key's Lags name. Beyond that they name namespaces.
	maxLags = fewRefreshes
)

// Sibling is another informer of the same resource, in any cache, version or form.
type Sibling struct {
	*Informer
	// Unsure says that it has the same address, but may yet watch another cluster.
	Unsure bool
}

// Siblings returns a slice that must not be changed.
func (inf *Informer) Siblings() []Sibling {
	if siblings := inf.siblings.Load(); siblings != nil {
		return *siblings
	}
	return nil
}

// SetSiblings replaces them. An informer must become a sibling before it runs: its first
// list then has all that the others have delivered without knowing of it.
func (inf *Informer) SetSiblings(siblings []Sibling) { inf.siblings.Store(&siblings) }

// lag is a version of an object, or of all in a scope, that a partition has yet to show.
type lag struct {
	partition weak.Pointer[Partition] // a key that waits must not keep a removed informer alive
	scope     store.Scope
	version   store.Version
	since     time.Time   // when the event came
	required  atomic.Bool // a read has given up on the watch, and invalidated the scope
}

// Lags is what informers have yet to show of the events that woke one key. It has at most
// maxLags entries, and one more for each partition.
type Lags []*lag

// LagsBehind returns what the siblings of an event's informer have yet to show of it.
func LagsBehind(e change.Event) (lags Lags) {
	latest := storedOf(e.Latest())
	if latest.view == nil || len(latest.view.Siblings()) == 0 && !latest.view.partitions.Load().byName {
		return nil
	}
	key := store.Scope(latest.Key())
	for _, from := range latest.view.watchesOf(key.Key()) {
		version := latest.record.Version()
		if e.StateUnknown {
			version = store.Version(from.changed.Load()) // the object was gone by then
		}
		check := func(p *Partition, unsure bool) {
			if version.Ordered() && !p.shows(key, version) && p.concerns(e, from, unsure) {
				lags = append(lags, &lag{partition: weak.Make(p), scope: key, version: version, since: time.Now()})
			}
		}
		for _, sibling := range latest.view.Siblings() {
			if sibling.Unsure {
				sibling.raiseFloor(store.NoVersion)
			} else {
				sibling.raiseFloor(version)
			}
			for _, p := range sibling.watchesOf(key.Key()) {
				check(p, sibling.Unsure)
			}
		}
		// A name may be ahead of its parent too. One that selects by fields may never get the event of an object that it lacks.
		if n := from.named; n != nil && !n.parent.unwatched && (n.parent.fields.byKey() || n.parent.store.Get(n.key) != nil) {
			check(n.parent, false)
		}
	}
	return lags
}

// storedOf returns the zero value for nil, and for an object of another library's informer.
func storedOf(obj change.Object) stored {
	if o, ok := obj.(*object); ok {
		return o.stored
	}
	s, _ := obj.(stored)
	return s
}

// shows reports whether reads of a scope are at a version or beyond, and will stay there. An
// object's absence doesn't prove that, since its create may be still to come.
func (p *Partition) shows(scope store.Scope, version store.Version) bool {
	if p.passed(version) {
		return true
	}
	r := p.store.Get(scope.Key())
	return r != nil && r.Version() >= version
}

// passed reports whether the watch has reached a version, or has ended. It takes no lock.
func (p *Partition) passed(version store.Version) bool {
	return p.store.Delivered() >= version || p.hasLeft() || closed(p.inf.stopped)
}

// concerns reports whether an event of a sibling's partition may change what p shows. If it
// doesn't, p's watch will not deliver it, and a wait would always end in a request.
func (p *Partition) concerns(e change.Event, from *Partition, unsure bool) bool {
	latest := storedOf(e.Latest()).record
	held := p.store.Get(latest.Key())
	switch {
	case !p.watchesAnyOf(store.Scope(latest.Key())):
		return false
	case held != nil:
		// Another UID is a sign of another cluster, unless the object has just been created.
		return !unsure || held.SameObject(latest) || e.Old == nil && !e.InitialList
	case !p.fields.allows(store.Scope(latest.Key())):
		return false
	case from.relabels.Load(), e.New == nil && from.filtered():
		// The labels may not be the server's: an object that leaves a selector goes with its old ones.
		return true
	}
	return p.selectsVersion(e.New) || p.selectsVersion(e.Old)
}

func (p *Partition) selectsVersion(obj change.Object) (selected bool) {
	if r := storedOf(obj).record; r != nil {
		r.Scan(func(meta *raw.Meta) { selected = p.selects(meta) })
	}
	return selected
}

// Add returns ls with more, and without what the watches have delivered meanwhile. It takes
// no lock, and may reuse the memory of ls.
func (ls Lags) Add(more Lags) Lags {
	for _, added := range more {
		crowded := len(ls) >= maxLags
		ls = slices.DeleteFunc(ls, func(l *lag) bool {
			if p := l.partition.Value(); p == nil || p.passed(l.version) {
				return true
			}
			merges := l.partition == added.partition && (crowded || overlap(l.scope, added.scope))
			if merges {
				added = l.union(added)
			}
			return merges
		})
		ls = append(ls, added)
	}
	return ls
}

// union returns a lag that stands for two of one partition.
func (l *lag) union(other *lag) *lag {
	if l.version > other.version {
		l, other = other, l
	}
	both := &lag{partition: l.partition, scope: l.scope, version: other.version, since: other.since}
	if l.scope.Namespace != other.scope.Namespace {
		both.scope = store.Everything
	} else if l.scope != other.scope {
		both.scope = store.InNamespace(l.scope.Namespace)
	}
	return both
}

func overlap(a, b store.Scope) bool {
	meet := func(a, b string) bool { return a == b || a == "" || b == "" }
	return meet(a.Namespace, b.Namespace) && meet(a.Name, b.Name)
}

// Remaining returns, in a new slice, the lags that neither a watch nor a refresh has ended.
func (ls Lags) Remaining() (remaining Lags) {
	for _, l := range ls {
		if l.behind() != nil {
			remaining = append(remaining, l)
		}
	}
	return remaining
}

// behind returns the partition, or nil if the lag has ended.
func (l *lag) behind() *Partition {
	p := l.partition.Value()
	if p == nil || p.shows(l.scope, l.version) || l.required.Load() && len(p.store.Invalidated(l.scope)) == 0 {
		return nil
	}
	return p
}

// await waits for the watches that a read of inf needs. It invalidates what they don't deliver
// in time, and then reports that the read must refresh.
func (ls Lags) await(ctx context.Context, inf *Informer, read store.Scope) (refresh bool) {
	for _, l := range ls {
		p := l.behind()
		if p == nil || p.inf != inf || !overlap(l.scope, read) {
			continue
		}
		// The wait counts from the event, so a stuck watch doesn't cost each queued key a wait of its own.
		pollUntil(ctx, l.since.Add(lagWait), func() bool { return l.behind() == nil || p.health.Load().err != nil })
		if l.behind() == nil {
			continue
		}
		if !l.required.Load() {
			p.require(l.scope, l.version)
			l.required.Store(true)
		}
		refresh = true
	}
	return refresh
}
