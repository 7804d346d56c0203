package informer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// Scope is what one watch covers, and how its objects are kept.
type Scope struct {
	Endpoint  listwatch.Endpoint
	Reflector reflector.Options

	// At most one of these is set. The second needs no decoding.
	Transform          func(runtime.Object) (runtime.Object, error)
	StripManagedFields bool

	// ShareObjects makes reads return shallow copies of one decoded object.
	ShareObjects bool
	// Resync is the period for handlers that have none of their own; zero for never.
	Resync time.Duration
	// RefusalGrace is how long reads of a synced scope go on while the server forbids its
	// watch; zero for five minutes.
	RefusalGrace time.Duration
}

// Partition is the store of one scope, and the sink of its reflector.
type Partition struct {
	Scope
	inf       *Informer
	store     *store.Store
	reflector *reflector.Reflector

	// These three are set for a selected namespace only.
	joined generation
	left   chan struct{} // closed under the informer's mu
	stop   context.CancelFunc

	pending bool // it holds up the informer's sync; guarded by the informer's mu
	// vacated is what it held when its optional kind ceased to be served; guarded by the informer's mu.
	vacated []*store.Record

	health  atomic.Pointer[health]
	created time.Time
	contact atomic.Int64 // when the server was last heard, as a Duration since created
	// changed is the version of the last event or list. It is set before the store has that.
	changed atomic.Uint64

	refresher refresher
	// transforming makes the calls of Transform one at a time, as they are in client-go.
	// Writers and refreshes make some.
	transforming sync.Mutex
}

func newPartition(inf *Informer, scope Scope) *Partition {
	s := &Partition{Scope: scope, inf: inf, pending: true, created: time.Now()}
	s.store = store.New(store.Options{
		Packer:    &inf.packer,
		Transform: s.storeTransform(),
		Filtered:  s.Endpoint.Labels != nil && !s.Endpoint.Labels.Empty() || !s.fieldsAreKeys(),
	})
	s.reflector = reflector.New(s.Endpoint, s, s.Reflector)
	s.health.Store(newHealth())
	return s
}

// run keeps the store current until ctx ends.
func (s *Partition) run(ctx context.Context) {
	wait := s.refresher.serve(ctx)
	defer wait()
	s.reflector.Run(ctx)
	s.endHealth()
}

func (s *Partition) hasLeft() bool { return s.left != nil && closed(s.left) }

func (s *Partition) heard() { s.contact.Store(int64(time.Since(s.created))) }

func (s *Partition) silence() time.Duration {
	return time.Since(s.created) - time.Duration(s.contact.Load())
}

func (s *Partition) Apply(kind watch.EventType, item *raw.Item) {
	s.heard()
	if kind == watch.Bookmark {
		if version := item.Meta.ResourceVersion; len(version) > 0 {
			s.store.Advance(store.ParseVersion(string(version)))
		}
		return
	}
	inf := s.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if s.hasLeft() {
		return
	}
	s.changed.Store(uint64(store.ParseVersion(string(item.Meta.ResourceVersion))))
	inf.changes = s.store.Apply(inf.changes[:0], item, kind == watch.Deleted)
	inf.broadcast(inf.changes, false)
	clear(inf.changes)
}

func (s *Partition) BeginList(restored bool) reflector.Listing {
	if restored {
		s.inf.log.Load().Info("The server's history has gone back, as after a restore; listing again")
	}
	return listing{s.store.BeginListing(restored), s}
}

type listing struct {
	*store.Listing
	partition *Partition
}

func (l listing) Commit(version string) {
	s, inf := l.partition, l.partition.inf
	s.heard()
	inf.mu.Lock()
	defer inf.mu.Unlock()
	if s.hasLeft() {
		return
	}
	first := !s.health.Load().synced
	s.changed.Store(uint64(store.ParseVersion(version)))
	changes := l.Replace(store.ParseVersion(version))
	// Whoever hears of a change must be able to read it.
	s.setHealth(true, nil)
	s.reportSinceVacated(changes)
	inf.broadcast(changes, first)
	if !first {
		inf.reportSkipped(l.Skipped())
	}
	s.pending = false
	inf.checkSynced()
}

func (s *Partition) Restored(head func() (string, error)) (bool, error) {
	seen := s.store.Newest()
	text, err := head()
	current := store.ParseVersion(text)
	return seen.Ordered() && current.Ordered() && current < seen, err
}

func (s *Partition) Current(version string) bool {
	s.heard()
	theirs, ours := store.ParseVersion(version), s.store.Delivered()
	return theirs == ours || theirs.Ordered() && ours.Ordered() && theirs < ours
}

func (s *Partition) Connected() {
	s.heard()
	if s.health.Load().err != nil {
		s.inf.log.Load().Info("The watch works again", "namespace", s.Endpoint.Namespace)
		s.setHealth(true, nil)
	}
}

func (s *Partition) Failed(err error) {
	if s.mayLack(err) {
		s.vacate(err)
		return
	}
	synced := s.health.Load().synced
	if !synced {
		// The first list is yet to begin, and may never: writes must not pile up for it.
		s.store.ForgetWrites()
	}
	s.setHealth(synced, err)
	if s.excused(err) {
		s.inf.mu.Lock()
		s.pending = false
		s.inf.checkSynced()
		s.inf.mu.Unlock()
	}
	s.inf.opts.OnError(s.inf.ctx, s.explain(err))
}
