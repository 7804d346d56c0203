// Package store holds the objects of one watch as compact, indexed records.
//
// Each key has two states. The watched state is what the watch has delivered, and events
// describe its changes. The visible state, which reads get, is the watched state with our
// own writes laid over it until the watch has caught up with them.
package store

import (
	"iter"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// Store is safe for concurrent use, but only one goroutine may feed it the watch:
// Apply, Advance and relists.
type Store struct {
	compressor *compress.Compressor
	transform  Transform
	filtered   bool

	// Every change holds writing throughout, and mu only while it alters what
	// readers see. So either lock suffices for reading, and index functions, which
	// run under writing alone, don't hold up readers.
	writing sync.Mutex
	mu      sync.RWMutex
	table   table // the visible state
	invalid invalidations

	shared sharedObjects // whose lock comes after mu

	// The rest changes under writing alone.
	overlay
	unlisted  slots.Set     // the namespaces whose watched state is unknown, and only looks empty
	delivered atomic.Uint64 // a Version: the watch has delivered every change up to here
}

// Options configure a store.
type Options struct {
	// Compressor may be shared by the stores of one kind.
	Compressor *compress.Compressor
	// Transform may be nil.
	Transform Transform
	// Filtered says that the watch has a selector, so that a delete event may mean
	// only that an object has left it.
	Filtered bool
}

// New returns an empty store.
func New(opts Options) *Store {
	return &Store{
		compressor: opts.Compressor, transform: opts.Transform, filtered: opts.Filtered,
		invalid: invalidations{},
	}
}

// Change is a change of the watched state. A create has no Old, and a delete no New.
// Old and New always have the same UID.
type Change struct {
	Old, New *Record
	// StateUnknown marks a delete that the watch missed.
	StateUnknown bool
}

// AppendChanges describes the step from old to current, either of which may be nil.
func AppendChanges(changes []Change, old, current *Record) []Change {
	switch {
	case old == current:
		return changes
	case old == nil || current != nil && old.SameObject(current):
		return append(changes, Change{Old: old, New: current})
	}
	changes = append(changes, Change{Old: old, StateUnknown: true})
	return AppendChanges(changes, nil, current)
}

// Get returns the visible record of a key, or nil.
func (s *Store) Get(key types.NamespacedName) *Record {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.get(key)
}

// Superseded reports whether the object has changed or gone since r. It is false for
// a record that is still on its way in.
func (s *Store) Superseded(r *Record) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if current := s.table.get(r.Key()); current != nil {
		return r.Version().Ordered() && r.Version() < current.Version()
	}
	return r.Version().Ordered() && r.Version() <= s.Delivered()
}

// Delivered returns the version up to which the watch has delivered every change.
func (s *Store) Delivered() Version { return Version(s.delivered.Load()) }

// Len returns the number of visible objects.
func (s *Store) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.len()
}

// Watched returns the records of the watched state.
func (s *Store) Watched() []*Record {
	s.writing.Lock()
	defer s.writing.Unlock()
	records := make([]*Record, 0, s.table.len())
	for r := range s.allWatched() {
		records = append(records, r)
	}
	return records
}

func (s *Store) allWatched() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for _, r := range s.table.all() {
			if (s.assumed.Len() == 0 || s.assumed.Get(r.Key()) == nil) && !yield(r) {
				return
			}
		}
		for a := range s.assumed.Values() {
			if a.watched != nil && !yield(a.watched) {
				return
			}
		}
	}
}

func (s *Store) watched(key types.NamespacedName) *Record {
	if a := s.assumed.Get(key); a != nil {
		return a.watched
	}
	return s.table.get(key)
}

// watchLacks reports whether the watched state is known to have no object under key.
func (s *Store) watchLacks(key types.NamespacedName) bool {
	return s.watched(key) == nil && !s.unlisted.HasNamespace(key.Namespace)
}

// Apply takes an event of the watch, and appends what it changed to changes.
func (s *Store) Apply(changes []Change, item *raw.Item, deleted bool) []Change {
	// If the event is that of our own write, the store has its record already. That is reused
	// only if the bytes are equal, so that handlers get the same whichever came first.
	known := s.Get(keyOf(item))
	if deleted || !known.is(item) {
		known = nil
	}
	record := s.newRecord(item, known, alone)
	key, current := record.Key(), record

	s.writing.Lock()
	defer s.writing.Unlock()
	if s.outdated(key, record.Version()) {
		s.advance(record.Version())
		return changes
	}
	old := s.watched(key)
	if deleted {
		current = nil
		if old != nil && !old.SameObject(record) {
			changes = AppendChanges(changes, old, nil)
		}
		if old != nil {
			changes = append(changes, Change{Old: record})
		}
	} else if old.is(item) {
		current = old // a watch from no version repeats the list
	} else {
		changes = AppendChanges(changes, old, current)
	}

	if a := s.hiding(key, record.Version()); a != nil {
		a.watched = current
		s.checkTombstone(a, record, deleted)
	} else if current != old {
		s.showItem(key, current, item)
	}
	s.advance(record.Version())
	if inv, _ := s.invalid.get(Scope(key)); inv.kind == unconfirmedDelete && inv.lastSeen < record.Version() && (deleted || item.Meta.Lingers()) {
		s.endInvalidation(Scope(key))
	}
	return changes
}

// GetWatched returns the watched record of a key, or nil.
func (s *Store) GetWatched(key types.NamespacedName) *Record {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.watched(key)
}

// GetWithVersion is Get, and also returns the version of what it finds. That of an absence is the
// latest at which the store knows of it. A tombstone has NoVersion, since it may hide a successor.
func (s *Store) GetWithVersion(key types.NamespacedName) (*Record, Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if record := s.table.get(key); record != nil {
		return record, record.Version()
	}
	switch a := s.assumed.Get(key); {
	case a == nil:
		return nil, s.Delivered()
	case a.isTombstone():
		return nil, NoVersion
	default:
		return nil, a.until
	}
}

// MovedOut takes the news that the watch of another store, whose selector excludes this one's,
// has delivered key at version. This store drops the key without a change, and ignores what
// its own watch has yet to deliver about it up to there.
//
// It returns the watched record, if there was one, and whether reads were ahead of that.
func (s *Store) MovedOut(key types.NamespacedName, version Version) (watched *Record, skipped bool) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.reached(version) && !s.movedSince(key, version) {
		s.moved.Set(key, version)
		s.expireAt(version, Scope(key))
	}
	watched = s.watched(key)
	if a := s.assumed.Get(key); a != nil && (a.isTombstone() || a.until > version) {
		a.watched = nil // readers have seen something later still
		return watched, false
	}
	visible := s.table.get(key)
	s.assumed.Delete(key)
	s.show(key, nil)
	return watched, visible != nil && visible != watched
}

// Advance takes a bookmark of the watch.
func (s *Store) Advance(version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.advance(version)
}

func (s *Store) advance(version Version) {
	s.delivered.Store(uint64(version))
	s.expire()
}

// show makes record, which may be nil, the visible state of key.
func (s *Store) show(key types.NamespacedName, record *Record) { s.showItem(key, record, nil) }

// showItem is show for a record that was made of item, which saves unpacking it.
func (s *Store) showItem(key types.NamespacedName, record *Record, item *raw.Item) {
	if s.table.get(key) != record {
		s.publish([]edit{s.table.prepare(key, record, item)})
	}
}

// publish applies edits of distinct keys in one step.
func (s *Store) publish(edits []edit) {
	s.mu.Lock()
	for _, e := range edits {
		s.table.apply(e)
	}
	s.mu.Unlock()
	if s.table.sparse() {
		s.setTable(s.table.only(func(*Record) bool { return true }))
	}
}

func (s *Store) setTable(t table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table = t
}

// AddSizes adds the visible records to the sizer. It leaves out the indexes, and the
// decoded objects that stand in for what a transform's bytes can't hold.
func (s *Store) AddSizes(sizer *compress.Sizer) {
	s.mu.RLock()
	records := make([]*Record, 0, s.table.len())
	for _, r := range s.table.all() {
		records = append(records, r)
	}
	s.mu.RUnlock()
	for _, r := range records {
		sizer.Add(r.compressed())
	}
}

// Retains returns the most memory that holding both sides of c can keep alive. It is not
// known if one of them has an Outcome.
func (c Change) Retains() (bytes int, known bool) {
	if c.Old != nil && c.Old.Outcome() != nil || c.New != nil && c.New.Outcome() != nil {
		return 0, false
	}
	return compress.Retains(c.Old.compressed(), c.New.compressed()), true
}
