package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/raw"
)

// Listing gathers a consistent list beside the store, which it changes only at the
// end, and then at once. It shares the records of unchanged objects, so it costs
// little more than what has changed.
type Listing struct {
	store    *Store
	request  Request
	restored bool
	refresh  bool
	table    table // has no field indexes
	skipped  []types.NamespacedName
}

// BeginListing must be called before the list is requested. restored says that the
// server has lost history, so that a version no longer identifies its content.
func (s *Store) BeginListing(restored bool) *Listing {
	return &Listing{store: s, request: s.Begin(Everything), restored: restored}
}

// BeginRefresh is BeginListing for a list that ends in Refresh, and so looks only for writes.
func (s *Store) BeginRefresh() *Listing {
	l := s.BeginListing(false)
	l.refresh = true
	return l
}

// Add takes one item of the list.
func (l *Listing) Add(item *raw.Item) {
	key := keyOf(item)
	record := l.store.Get(key)
	switch {
	case l.restored || !record.is(item):
		record = l.store.newRecord(item, nil, inList)
	case !l.refresh:
		// The server defaults and converts as it reads, so a new CRD, webhook or
		// release can change an object and leave its version.
		record = l.store.newRecord(item, record, inList)
	}
	l.put(key, record, item)
}

// Len returns the number of objects so far.
func (l *Listing) Len() int { return l.table.len() }

func (l *Listing) put(key types.NamespacedName, record *Record, item *raw.Item) {
	l.table.apply(l.table.prepare(key, record, item))
}

func (l *Listing) get(key types.NamespacedName) *Record { return l.table.get(key) }

// Replace makes the list, which has the given version, the watched state.
func (l *Listing) Replace(version Version) []Change {
	s := l.store
	s.compressor.Share()
	s.writing.Lock()
	defer s.writing.Unlock()
	if version == NoVersion {
		version = opaque
	}
	forget := l.restored || !version.Ordered() || s.Delivered().Ordered() && version < s.Delivered()
	if !forget && s.moved.Len() > 0 {
		l.keep(func(r *Record) bool { return !s.movedSince(r.Key(), r.Version()) })
	}

	settled := func(a *assumption) bool { return forget || l.includes(a, version) }
	var changes []Change
	for a := range s.assumed.Values() {
		l.skipped = append(l.skipped, a.key)
		// Readers have seen an object that the watch never will.
		own, listed := s.table.get(a.key), l.get(a.key)
		if settled(a) && own != nil && !hasObject(a.watched, own) && !hasObject(listed, own) {
			changes = AppendChanges(changes, own, nil)
		}
	}
	changes = l.appendDifference(changes)

	if forget {
		s.forgetVersions()
		s.restored = now()
	}
	for _, a := range slices.Collect(s.assumed.Values()) {
		if forget && a.made > l.request.began {
			s.invalidate(Scope(a.key), NoVersion)
		}
		l.settle(a, settled(a))
	}
	l.publish(slots.All, version)

	s.validate(Everything, l.request.began)
	for scope := range s.invalid.within(Everything) {
		if !version.Ordered() {
			s.endInvalidation(scope)
		} else if forget {
			s.invalidate(scope, NoVersion)
		}
	}
	s.advance(version)
	return changes
}

// includes reports whether the list, at that version, has the write behind an assumption: we
// made it before the list began, or it is no newer than the list.
func (l *Listing) includes(a *assumption, version Version) bool {
	return a.made <= l.request.began || a.until != NoVersion && a.until <= version
}

// settle ends an assumption, or else puts the listed object behind it.
func (l *Listing) settle(a *assumption, ended bool) {
	a.watched = l.get(a.key)
	if ended {
		l.store.assumed.Delete(a.key)
	} else if a.watched != nil {
		l.store.checkTombstone(a, a.watched, false)
	}
}

// keep takes out the objects that are not wanted.
func (l *Listing) keep(wanted func(*Record) bool) {
	for _, r := range l.table.all() {
		if !wanted(r) {
			l.table = l.table.only(wanted)
			return
		}
	}
}

// Skipped returns, after Replace, the keys of which reads were ahead of the watch. What
// they showed meanwhile may be on neither side of a change.
func (l *Listing) Skipped() []types.NamespacedName { return l.skipped }

func hasObject(r, object *Record) bool { return r != nil && r.SameObject(object) }

// appendDifference appends the changes from the watched state to the list.
func (l *Listing) appendDifference(changes []Change) []Change {
	for old := range l.store.allWatched() {
		if l.get(old.Key()) == nil {
			changes = AppendChanges(changes, old, nil)
		}
	}
	changes = slices.Grow(changes, max(0, l.table.len()-l.store.table.len()))
	for at, record := range l.table.all() {
		old := l.store.watched(record.Key())
		if hasObject(old, record) && old.Version() == record.Version() {
			// Nobody wrote it, but there is a change if it reads differently.
			if old != record && old.Outcome() == nil && record.Outcome() == nil && sameBytes(old, record) {
				l.table.records[at] = old
			}
		}
		changes = AppendChanges(changes, old, l.table.records[at])
	}
	return changes
}

// publish shows the list as the state of some namespaces, except for keys of which a later state is known.
func (l *Listing) publish(within slots.Set, version Version) {
	s := l.store
	if s.table.len() == 0 && s.assumed.Len() == 0 && len(s.refreshed) == 0 {
		s.fill(l.table)
		return
	}
	var edits []edit
	offer := func(key types.NamespacedName, record *Record) {
		if s.table.get(key) == record {
			return
		}
		if a := s.hiding(key, version); a != nil {
			a.watched = record
		} else {
			edits = append(edits, s.table.prepare(key, record, nil))
		}
	}
	for _, visible := range s.table.all() {
		if key := visible.Key(); l.get(key) == nil && within.HasNamespace(key.Namespace) {
			offer(key, nil)
		}
	}
	for _, record := range l.table.all() {
		offer(record.Key(), record)
	}
	s.publish(edits)
}

// fill shows just these records. It takes over their table, which needs far less memory than an edit for each.
func (s *Store) fill(listed table) {
	var indexes []*fieldIndex
	for _, f := range s.table.fields {
		indexes = append(indexes, &fieldIndex{Index: f.Index})
	}
	listed.records, listed.fields = slices.Clone(listed.records), listed.indexed(indexes...)
	s.setTable(listed)
}

// Refresh shows the list as the state of a scope at the given version, without
// changing the watched state. It ends the scope's invalidations, and returns false if
// writes that overlapped it have left new ones.
func (l *Listing) Refresh(scope Scope, version Version) bool {
	s := l.store
	s.writing.Lock()
	defer s.writing.Unlock()
	if !version.Ordered() || s.unordered() {
		s.validate(scope, l.request.began)
		return true
	}
	started := now()
	var edits []edit
	for key := range l.differing(scope) {
		record, uid, at := l.get(key), noObject, version
		if record != nil {
			uid = record.uid()
			if scope.IsKey() && record.Version().Ordered() {
				// The watch reaches the list's own version only with a bookmark.
				at = record.Version()
			}
		}
		if s.accept(l.request, key, uid, at) {
			edits = append(edits, s.table.prepare(key, record, nil))
		}
	}
	s.publish(edits)

	if l.request.began < s.restored {
		return false
	}
	if !scope.IsKey() && !s.reached(version) {
		if s.refreshed == nil {
			s.refreshed = map[Scope]Version{}
		}
		s.refreshed[scope] = max(s.refreshed[scope], version)
		s.expireAt(version, scope)
	}
	s.validate(scope, l.request.began)
	return s.invalidated < started
}

// differing returns the keys of a scope about which the list may have news.
func (l *Listing) differing(scope Scope) map[types.NamespacedName]bool {
	if scope.IsKey() {
		return map[types.NamespacedName]bool{scope.Key(): true}
	}
	s, keys := l.store, map[types.NamespacedName]bool{}
	for _, record := range l.table.all() {
		if s.table.get(record.Key()) != record {
			keys[record.Key()] = true
		}
	}
	inScope, _ := s.table.selectRecords(Query{Namespace: scope.Namespace})
	for _, visible := range inScope {
		if l.get(visible.Key()) == nil {
			keys[visible.Key()] = true
		}
	}
	for a := range s.assumed.Values() {
		if scope.contains(Scope(a.key)) {
			keys[a.key] = true
		}
	}
	return keys
}
