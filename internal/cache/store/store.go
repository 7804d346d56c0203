// Package store holds the objects of one watch as compact, indexed records.
//
// It keeps two views. The watched view is what the watch has delivered, and events
// describe its changes. The visible view, which reads get, is the watched view with
// our own writes laid over it until the watch has caught up with them.
package store

import (
	"iter"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// Store is safe for concurrent use, but only one goroutine may feed it the watch:
// Apply, Advance and relists.
type Store struct {
	packer    *compress.Packer
	transform Transform
	filtered  bool

	// Every change holds writing throughout, and mu only while it alters what
	// readers see. So either lock suffices for reading, and index functions, which
	// run under writing alone, don't hold up readers.
	writing sync.Mutex
	mu      sync.RWMutex
	table   table // the visible view
	doubts  map[types.NamespacedName]doubt

	// The rest needs only writing.
	position Version // the watch has delivered every change up to here
	overlay

	delivered atomic.Uint64 // position, for those who can't take writing
}

// Options configure a store.
type Options struct {
	// Packer may be shared by the stores of one kind.
	Packer *compress.Packer
	// Transform may be nil.
	Transform Transform
	// Filtered says that the watch has a selector, so that a delete event may mean
	// only that an object has left it.
	Filtered bool
}

// New returns an empty store.
func New(opts Options) *Store {
	return &Store{
		packer: opts.Packer, transform: opts.Transform, filtered: opts.Filtered,
		table:  newTable(0),
		doubts: map[types.NamespacedName]doubt{},
	}
}

// Change is a change of the watched view. A create has no Old, and a delete no New.
// Old and New always have the same UID.
type Change struct {
	Old, New *Record
	// StateUnknown marks a delete that the watch missed.
	StateUnknown bool
}

// appendChanges describes the step from old to current, either of which may be nil.
func appendChanges(changes []Change, old, current *Record) []Change {
	switch {
	case old == current:
		return changes
	case old == nil || current != nil && old.SameObject(current):
		return append(changes, Change{Old: old, New: current})
	}
	changes = append(changes, Change{Old: old, StateUnknown: true})
	return appendChanges(changes, nil, current)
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

// Watched returns the records of the watched view.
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
		for _, r := range s.table.in("") {
			if s.marks.Get(r.Key()) == nil && !yield(r) {
				return
			}
		}
		for m := range s.marks.Values() {
			if m.watched != nil && !yield(m.watched) {
				return
			}
		}
	}
}

func (s *Store) watched(key types.NamespacedName) *Record {
	if m := s.marks.Get(key); m != nil {
		return m.watched
	}
	return s.table.get(key)
}

// Apply takes an event of the watch, and appends what it changed to changes.
func (s *Store) Apply(changes []Change, item *raw.Item, deleted bool) []Change {
	// The echo of our own write has been packed already. But a response need not be byte
	// for byte what the watch sends, and events must not depend on which came first.
	known := s.Get(keyOf(item))
	if deleted || !known.is(item) {
		known = nil
	}
	record := s.recordUnless(known, item)
	key, current := record.Key(), record

	s.writing.Lock()
	defer s.writing.Unlock()
	old := s.watched(key)
	if deleted {
		current = nil
		if old != nil && !old.SameObject(record) {
			changes = appendChanges(changes, old, nil)
		}
		if old != nil {
			changes = append(changes, Change{Old: record})
		}
	} else if old.is(item) {
		current = old // a watch from no version repeats the list
	} else {
		changes = appendChanges(changes, old, current)
	}

	if m := s.covering(key, record.Version()); m != nil {
		m.watched = current
		s.checkTombstone(m, record, deleted)
	} else {
		s.show(key, current)
	}
	s.advance(record.Version())
	if after := s.doubts[key].deletedAfter; after != 0 && after < record.Version() && (deleted || item.Meta.Lingers()) {
		s.dropDoubt(key)
	}
	return changes
}

// Advance takes a bookmark of the watch.
func (s *Store) Advance(version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.advance(version)
}

func (s *Store) advance(version Version) {
	s.position = version
	s.delivered.Store(uint64(version))
	s.retire()
}

// show makes record, which may be nil, the visible state of key.
func (s *Store) show(key types.NamespacedName, record *Record) {
	if s.table.get(key) != record {
		s.publish([]edit{s.table.prepare(key, record)})
	}
}

// publish applies edits of distinct keys in one step.
func (s *Store) publish(edits []edit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range edits {
		s.table.apply(e)
	}
}
