package informer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// PartitionConfig says what a partition covers, and how it keeps its objects.
type PartitionConfig struct {
	// Selector is its part of the informer. The cache can't tell what is outside all partitions,
	// so a read of that fails with a *NotCoveredError.
	Selector Selector
	// Endpoint has no namespace. Its selectors are the user's filter: an object outside them
	// counts as not existing.
	Endpoint  listwatch.Endpoint
	Reflector reflector.Options
	// BestEffort keeps the partition's trouble from the others. The informer syncs without it if it
	// is forbidden. While its first list fails, its reads fail at once, and a List of all
	// namespaces returns the rest with an *IncompleteError.
	BestEffort bool
	// ByName makes a Get that misses the partition start a watch of that one name, beyond the
	// user's filter. Without a filter, nothing else is watched. It needs a Selector by namespace only.
	ByName bool

	// At most one of these is set. The second needs no decoding.
	Transform          toolscache.TransformFunc
	StripManagedFields bool

	// ShareObjects makes reads return shallow copies of one decoded object.
	ShareObjects bool
	// Resync is the period for handlers that have none of their own; zero for never.
	Resync time.Duration
}

// Partition is one watch and its store. It is the sink of its reflector.
type Partition struct {
	// PartitionConfig's Endpoint is here what is watched: the Selector and the filter together.
	PartitionConfig
	endpoint  *listwatch.Endpoint // has all that a Get can find, and doesn't keep the partition alive
	covers    coverage            // the Selector
	fields    coverage            // the field selector that is watched
	inf       *Informer
	store     *store.Store
	reflector *reflector.Reflector
	left      chan struct{} // closed, under the informer's mu, when it is removed

	names     *nameSet // nil without ByName
	unwatched bool     // it has ByName and no filter, so its reflector never runs and its store stays empty
	named     *named   // nil unless it is in a nameSet
	split     *split   // nil unless the informer has a Share

	// These are guarded by the informer's mu.
	stop      context.CancelFunc
	pending   bool            // it holds up the informer's sync
	lastKnown []*store.Record // what it held when its optional kind ceased to be served

	health  atomic.Pointer[health]
	created time.Time
	contact atomic.Int64 // when the server was last heard, as a Duration since created
	// changed is the version of the last event or list. It is set before the store has that.
	changed atomic.Uint64

	refresher refresher
	// transforming makes the calls of Transform one at a time, as they are in client-go.
	// Writers and refreshes make some.
	transforming sync.Mutex
	// relabels says that Transform has changed an object's labels, so the records' may not be the server's.
	relabels atomic.Bool
}

// newPartition returns an empty partition without indexes.
func newPartition(inf *Informer, config PartitionConfig) (*Partition, error) {
	sel := config.Selector
	covers, exact := sel.coverage()
	switch {
	case !exact:
		return nil, errors.New("a label selector with > or <, or of a type of its own, can't be compared with others: list the values with `in`")
	case sel.Check() != nil || !covers.overlaps(&coverage{}):
		return nil, errors.New("it matches nothing")
	case sel.Namespace != metav1.NamespaceAll && !config.Endpoint.Namespaced:
		return nil, errors.New("the kind is cluster-scoped")
	case !covers.byKey() && !config.Reflector.Bookmarks:
		// A store remembers each object that has moved until its own watch gets that far, which a
		// quiet watch does only by bookmarks.
		return nil, errors.New("selecting by labels, or by fields other than name and namespace, needs watch bookmarks")
	}
	p := &Partition{PartitionConfig: config, covers: covers, inf: inf, left: make(chan struct{}), stop: func() {}, pending: true, created: time.Now()}
	p.Endpoint = sel.restrict(config.Endpoint)
	p.endpoint = new(p.Endpoint)
	p.fields, _ = Selector{Fields: p.Endpoint.Fields}.coverage()
	p.store = store.New(store.Options{
		Compressor: &inf.compressor,
		Transform:  p.storeTransform(),
		Filtered:   p.filtered(),
	})
	p.reflector = reflector.New(p.Endpoint, p, p.Reflector)
	p.health.Store(newHealth())
	if config.ByName {
		p.names, p.endpoint.Labels, p.endpoint.Fields = &nameSet{}, nil, nil
	}
	if config.ByName && (Filter{config.Endpoint.Labels, config.Endpoint.Fields}).Empty() {
		p.unwatched, p.pending = true, false
		p.setHealth(true, nil)
	}
	return p, nil
}

// leave ends the watch, and those of its names. The caller holds mu.
func (p *Partition) leave() {
	close(p.left)
	p.stop()
	for _, n := range p.names.all() {
		n.leave()
	}
}

// note logs a change of the watch's state. Thousands of names may go through the same, so theirs are for debugging.
func (p *Partition) note(message string) {
	if log := p.inf.log.Load(); p.named == nil {
		log.Info(message, "namespace", p.Endpoint.Namespace)
	} else {
		log.V(1).Info(message, "namespace", p.Endpoint.Namespace, "name", p.named.key.Name)
	}
}

// run keeps the store current until ctx ends.
func (p *Partition) run(ctx context.Context) {
	wait := p.refresher.serve(ctx)
	defer wait()
	p.reflector.Run(ctx)
	p.endHealth()
}

// filtered reports whether an update can take an object out of the watch.
func (p *Partition) filtered() bool {
	return p.Endpoint.Labels != nil && !p.Endpoint.Labels.Empty() || !p.fields.byKey()
}

func (p *Partition) hasLeft() bool { return closed(p.left) }

func (p *Partition) heard() { p.contact.Store(int64(time.Since(p.created))) }

func (p *Partition) silence() time.Duration {
	return time.Since(p.created) - time.Duration(p.contact.Load())
}

func (p *Partition) Apply(kind watch.EventType, item *raw.Item) {
	p.heard()
	if kind == watch.Bookmark {
		if version := item.Meta.ResourceVersion; len(version) > 0 {
			p.store.Advance(store.ParseVersion(string(version)))
		}
		return
	}
	inf := p.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if p.hasLeft() || !p.health.Load().synced {
		return
	}
	version := store.ParseVersion(string(item.Meta.ResourceVersion))
	if p.split != nil && p.divert(item, kind == watch.Deleted) {
		p.changed.Store(uint64(version))
		p.store.Advance(version)
		return
	}
	if p.names != nil && kind == watch.Deleted {
		p.beforeDrop(store.Scope{Namespace: string(item.Meta.Namespace), Name: string(item.Meta.Name)}, version)
	}
	p.changed.Store(uint64(version))
	inf.changes = p.store.Apply(inf.changes[:0], item, kind == watch.Deleted)
	p.publish(inf.changes, false)
	clear(inf.changes)
}

func (p *Partition) BeginList(restored bool) reflector.Listing {
	if restored {
		p.note("The server's history has gone back, as after a restore; listing again")
	}
	l := listing{p.store.BeginListing(restored), p}
	if h := p.health.Load(); p.named != nil && !h.synced && h.err == nil {
		return l.withFloor()
	}
	return l
}

type listing struct {
	*store.Listing
	partition *Partition
}

func (listing) NotOlderThan() string { return "" }

// errUnordered is a bad request, so that reads fail at once.
var errUnordered = apierrors.NewBadRequest("the server's resourceVersions can't be ordered, so the kind can be partitioned by namespace and name only")

func (l listing) Commit(version string) {
	p, inf := l.partition, l.partition.inf
	p.heard()
	if !p.covers.byKey() && !store.ParseVersion(version).Ordered() {
		p.Failed(errUnordered)
		return
	}
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if p.hasLeft() {
		return
	}
	before := p.health.Load()
	first := !before.synced
	p.beforeDrop(store.Everything, store.ParseVersion(version))
	p.changed.Store(uint64(store.ParseVersion(version)))
	changes := l.replace(store.ParseVersion(version))
	// Whoever hears of a change must be able to read it.
	p.setHealth(true, nil)
	p.reportReturn()
	if !first || p.named == nil {
		p.publish(changes, first)
	}
	if !first {
		inf.reportSkipped(l.Skipped())
	} else if before.err != nil {
		p.reportNamesReadable()
	}
	p.pending = false
	inf.checkSynced()
}

// publish tells handlers of changes to the store. The caller holds mu.
func (p *Partition) publish(changes []store.Change, initial bool) {
	if !p.covers.byKey() {
		changes = p.resolveMoves(changes)
	}
	p.inf.broadcast(changes, initial, p.named != nil)
}

// resolveMoves keeps each object in one partition, and its events in order.
//
// An update that moves an object is a delete on one watch and a create on another, and either
// may come first. If the delete does, handlers get both. If the create does, they get an update,
// and the old partition drops the object now and ignores its own events up to there.
func (p *Partition) resolveMoves(changes []store.Change) (resolved []store.Change) {
	set := p.inf.partitions.Load()
	for _, c := range changes {
		key, heldElsewhere := cmp.Or(c.New, c.Old).Key(), false
		for _, other := range set.mayHold(store.Scope(key)) {
			switch {
			case other == p:
			case c.New == nil:
				// A relist reports a delete for an own write that it lacks, but the object may only have moved.
				heldElsewhere = heldElsewhere || other.store.GetWatched(key) != nil
			default:
				old, skipped := other.store.MovedOut(key, c.New.Version())
				if old != nil {
					resolved, heldElsewhere = store.AppendChanges(resolved, old, c.New), true
				}
				if skipped {
					p.inf.reportSkipped([]types.NamespacedName{key})
				}
			}
		}
		if !heldElsewhere {
			resolved = append(resolved, c)
		}
	}
	return resolved
}

func (p *Partition) Restored(head func() (string, error)) (bool, error) {
	seen := p.store.Newest()
	text, err := head()
	current := store.ParseVersion(text)
	return seen.Ordered() && current.Ordered() && current < seen, err
}

func (p *Partition) Current(version string) bool {
	p.heard()
	theirs, ours := store.ParseVersion(version), p.store.Delivered()
	return theirs == ours || theirs.Ordered() && ours.Ordered() && theirs < ours
}

func (p *Partition) Connected() {
	p.heard()
	if h := p.health.Load(); h.synced && h.err != nil {
		p.note("The watch works again")
		p.setHealth(true, nil)
	}
	if p.named != nil {
		p.reportMissed()
	}
}

func (p *Partition) Failed(err error) {
	if p.split != nil {
		p.reportFailure(err)
	}
	if apierrors.IsNotFound(err) && p.health.Load().synced && p.absence() == nil {
		defer p.reportAbsence()
	}
	if p.absentAsAllowed(err) {
		p.dropAbsentKind(err)
		return
	}
	synced := p.health.Load().synced
	if !synced {
		// The first list is yet to begin, and may never: writes must not pile up for it.
		p.store.ForgetWrites()
	}
	p.setHealth(synced, err)
	if p.syncsWithout(err) {
		p.inf.mu.Lock()
		p.pending = false
		p.inf.checkSynced()
		p.inf.mu.Unlock()
	}
	if p.named == nil || p.inf.nameReports.Allow() {
		p.inf.opts.OnError(p.inf.ctx, p.explain(err))
	}
}
