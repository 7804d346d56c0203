package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// Listing gathers a consistent list beside the store, which it changes only at the
// end, and then at once. It shares the records of unchanged objects, so it costs
// little more than what has changed.
type Listing struct {
	store    *Store
	ticket   Ticket
	restored bool
	refresh  bool
	records  []*Record
	names    names // of records
	skipped  []types.NamespacedName
}

// BeginListing must be called before the list is requested. restored says that the
// server has lost history, so that a version no longer identifies its content.
func (s *Store) BeginListing(restored bool) *Listing {
	return &Listing{store: s, ticket: s.Begin(types.NamespacedName{}), restored: restored}
}

// BeginRefresh is BeginListing for a list that ends in Refresh, and so looks only for writes.
func (s *Store) BeginRefresh() *Listing {
	l := s.BeginListing(false)
	l.refresh = true
	return l
}

// Add takes one item of the list.
func (l *Listing) Add(item *raw.Item) {
	record := l.store.Get(keyOf(item))
	switch {
	case l.restored || !record.is(item):
		record = l.store.newRecord(item)
	case !l.refresh:
		// The server defaults and converts as it reads, so a new CRD, webhook or
		// release can change an object and leave its version.
		record = l.store.recordUnless(record, item)
	}
	if i, repeated := l.names.find(record.Key(), l.records); repeated {
		l.records[i] = record
		return
	}
	l.records = append(l.records, record)
	l.names.add(slot(len(l.records)-1), l.records)
}

func (l *Listing) get(key types.NamespacedName) *Record {
	if i, ok := l.names.find(key, l.records); ok {
		return l.records[i]
	}
	return nil
}

// Replace makes the list, which has the given version, the watched view.
func (l *Listing) Replace(version Version) []Change {
	s := l.store
	s.packer.Rest()
	s.writing.Lock()
	defer s.writing.Unlock()
	if version == 0 {
		version = opaque
	}
	forget := l.restored || !version.Ordered() || s.position.Ordered() && version < s.position

	// What we wrote before the list began, or up to its version, is in the list.
	settled := func(m *mark) bool { return forget || m.placed <= l.ticket.began || m.until != 0 && m.until <= version }
	var changes []Change
	for m := range s.marks.Values() {
		l.skipped = append(l.skipped, m.key)
		// Readers have seen an object that the watch never will.
		own, listed := s.table.get(m.key), l.get(m.key)
		if settled(m) && own != nil && !hasObject(m.watched, own) && !hasObject(listed, own) {
			changes = appendChanges(changes, own, nil)
		}
	}
	changes = l.appendDifference(changes)

	if forget {
		s.floors, s.due, s.restored = nil, nil, s.now()
	}
	for _, m := range slices.Collect(s.marks.Values()) {
		m.watched = l.get(m.key)
		if forget && m.placed > l.ticket.began {
			s.doubt(m.key, 0)
		}
		if settled(m) {
			s.marks.Delete(m.key)
		} else if m.watched != nil {
			s.checkTombstone(m, m.watched, false)
		}
	}
	l.publish(version)

	s.dropDoubtsIn(types.NamespacedName{}, l.ticket)
	for scope := range s.doubts {
		if !version.Ordered() {
			s.dropDoubt(scope)
		} else if forget {
			s.doubt(scope, 0)
		}
	}
	s.advance(version)
	return changes
}

// Skipped returns, after Replace, the keys of which reads were ahead of the watch. What
// they showed meanwhile may be on neither side of a change.
func (l *Listing) Skipped() []types.NamespacedName { return l.skipped }

func hasObject(r, object *Record) bool { return r != nil && r.SameObject(object) }

// appendDifference appends the changes from the watched view to the list.
func (l *Listing) appendDifference(changes []Change) []Change {
	for old := range l.store.allWatched() {
		if l.get(old.Key()) == nil {
			changes = appendChanges(changes, old, nil)
		}
	}
	changes = slices.Grow(changes, max(0, len(l.records)-l.store.table.len()))
	for i, record := range l.records {
		old := l.store.watched(record.Key())
		if hasObject(old, record) && old.Version() == record.Version() {
			// Nobody wrote it, but there is a change if it reads differently.
			if old != record && old.Outcome() == nil && record.Outcome() == nil && sameBytes(old, record) {
				l.records[i] = old
			}
		}
		changes = appendChanges(changes, old, l.records[i])
	}
	return changes
}

// publish shows the list, except for keys of which a later state is known.
func (l *Listing) publish(version Version) {
	s := l.store
	if s.table.len() == 0 && s.marks.Len() == 0 && len(s.floors) == 0 {
		l.fill()
		return
	}
	var edits []edit
	offer := func(key types.NamespacedName, record *Record) {
		if s.table.get(key) == record {
			return
		}
		if m := s.covering(key, version); m != nil {
			m.watched = record
		} else {
			edits = append(edits, s.table.prepare(key, record))
		}
	}
	for _, visible := range s.table.in("") {
		if l.get(visible.Key()) == nil {
			offer(visible.Key(), nil)
		}
	}
	for _, record := range l.records {
		offer(record.Key(), record)
	}
	s.publish(edits)
}

// fill is publish for an empty store. It builds a table aside, which takes far less
// memory than an edit for each object.
func (l *Listing) fill() {
	s := l.store
	filled := newTable(len(l.records))
	for _, f := range s.table.fields {
		filled.fields = append(filled.fields, newFieldIndex(f.Index))
	}
	for _, record := range l.records {
		filled.apply(filled.prepare(record.Key(), record))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table = filled
}

// Refresh shows the list as the state of a scope at the given version, without
// changing the watched view. It settles the scope's doubts, and returns false if
// writes that overlapped it have left new ones.
func (l *Listing) Refresh(scope types.NamespacedName, version Version) bool {
	s := l.store
	s.writing.Lock()
	defer s.writing.Unlock()
	if !version.Ordered() || s.plain() {
		s.dropDoubtsIn(scope, l.ticket)
		return true
	}
	started := s.now()
	var edits []edit
	for key := range l.differing(scope) {
		record, uid, at := l.get(key), identity(0), version
		if record != nil {
			uid = record.uid()
			if scope.Name != "" && record.Version().Ordered() {
				// The watch reaches the list's own version only with a bookmark.
				at = record.Version()
			}
		}
		if s.learn(l.ticket, key, uid, at) {
			edits = append(edits, s.table.prepare(key, record))
		}
	}
	s.publish(edits)

	if l.ticket.began < s.restored {
		return false
	}
	if scope.Name == "" && !s.reached(version) {
		if s.floors == nil {
			s.floors = map[string]Version{}
		}
		s.floors[scope.Namespace] = max(s.floors[scope.Namespace], version)
		s.schedule(scope, version)
	}
	s.dropDoubtsIn(scope, l.ticket)
	for _, d := range s.doubts {
		if d.placed > started {
			return false
		}
	}
	return true
}

// differing returns the keys of a scope about which the list may have news.
func (l *Listing) differing(scope types.NamespacedName) map[types.NamespacedName]bool {
	if scope.Name != "" {
		return map[types.NamespacedName]bool{scope: true}
	}
	s, keys := l.store, map[types.NamespacedName]bool{}
	for _, record := range l.records {
		if s.table.get(record.Key()) != record {
			keys[record.Key()] = true
		}
	}
	for _, visible := range s.table.in(scope.Namespace) {
		if l.get(visible.Key()) == nil {
			keys[visible.Key()] = true
		}
	}
	for m := range s.marks.Values() {
		if covers(scope, m.key) {
			keys[m.key] = true
		}
	}
	return keys
}
