package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// Begin returns the ticket for a request about key.
func (s *Store) Begin(key types.NamespacedName) Ticket {
	s.writing.Lock()
	defer s.writing.Unlock()
	t := Ticket{began: s.now()}
	if r := s.watched(key); r != nil {
		t.watched = r.uid()
	}
	return t
}

// plain reports whether the server's versions can't be ordered. Reads then get the
// watched view.
func (s *Store) plain() bool { return s.position&opaque != 0 }

// Wrote shows the object that a write returned. If it isn't selected by the watch's
// selectors, it is shown as absent.
func (s *Store) Wrote(t Ticket, item *raw.Item, selected bool) {
	var record *Record
	if selected {
		record = s.newRecord(item)
	}
	key, version := keyOf(item), ParseVersion(string(item.Meta.ResourceVersion))

	s.writing.Lock()
	defer s.writing.Unlock()
	if !version.Ordered() || s.plain() {
		return
	}
	if s.learn(t, key, identify(item.Meta.UID), version) {
		s.show(key, record)
	}
	s.retire()
	if d, ok := s.doubts[key]; ok && d.placed <= t.began {
		s.dropDoubt(key)
	}
}

// learn takes the server's word that key held an object, or none if uid is 0, at version. It
// reports whether that is news, which the caller must then show.
func (s *Store) learn(t Ticket, key types.NamespacedName, uid identity, version Version) bool {
	m, floor := s.marks.Get(key), s.floor(key.Namespace)
	switch {
	case t.began < s.restored:
		// The version may belong to the history that was lost.
		s.doubt(key, 0)
		return false
	case m != nil && m.dead != 0 && t.began < m.placed:
		// The request overlapped the removal, and either may have come first.
		if uid != m.dead {
			s.doubt(key, 0)
		}
		return false
	case m != nil && m.dead != 0:
		if version = max(version, floor); s.reached(version) {
			s.unmark(m)
			return false
		}
	case s.reached(version), version <= floor, m != nil && version <= m.until:
		return false
	}
	s.mark(key, version, 0)
	return true
}

// Removed hides an object that a write has removed for certain.
func (s *Store) Removed(t Ticket, key types.NamespacedName, uid types.UID) {
	dead := identify([]byte(uid))
	s.writing.Lock()
	defer s.writing.Unlock()
	m, visible, watched := s.marks.Get(key), s.table.get(key), s.watched(key)
	switch {
	case s.plain():
	case t.began < s.restored:
		s.doubt(key, 0)
	case !s.filtered && t.watched == dead && (watched == nil || watched.uid() != dead):
		// The event came before the response.
	case visible != nil && visible.uid() == dead, visible == nil && m == nil:
		s.mark(key, 0, dead)
		s.show(key, nil)
	case m == nil || m.dead != dead:
		// The key shows another object, which may be an earlier or a later one.
		s.doubt(key, 0)
	}
}

// Doubt notes a write whose result is unknown, to a key or, if the name is empty, to
// a namespace. The version is the write's, or zero.
func (s *Store) Doubt(t Ticket, scope types.NamespacedName, version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if t.began < s.restored {
		version = 0
	}
	if !s.plain() && version&opaque == 0 && !s.reached(version) {
		s.doubt(scope, version)
	}
}

// DoubtDeleted notes a delete of the object that had the given version under key, when the
// response doesn't say whether a finalizer or a grace period has kept it.
func (s *Store) DoubtDeleted(t Ticket, key types.NamespacedName, version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, doubted := s.doubts[key]
	switch {
	case s.plain():
	case doubted || t.began < s.restored || !version.Ordered():
		s.doubt(key, 0)
	case s.reached(version) && s.watched(key) == nil && s.table.get(key) == nil, s.table.get(key).lingersAfter(version):
		// The event came before the response.
	default:
		s.setDoubt(key, doubt{placed: s.now(), deletedAfter: version})
	}
}

// Doubts returns the scopes to refresh before a read of a key or, if the name is
// empty, of a namespace. None is wider than the read.
func (s *Store) Doubts(read types.NamespacedName) []types.NamespacedName {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.doubts) == 0 {
		return nil
	}
	for _, scope := range around(read) {
		if d, ok := s.doubts[scope]; ok && !d.cleared[read] && !d.cleared[types.NamespacedName{Namespace: read.Namespace}] {
			return []types.NamespacedName{read}
		}
	}
	var scopes []types.NamespacedName
	if read.Name == "" {
		for scope := range s.doubts {
			if covers(read, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	return scopes
}

// Unbounded reports whether a tombstone or doubt has no version at which to end.
// One whose event never comes needs Bound.
func (s *Store) Unbounded() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	for m := range s.marks.Values() {
		if m.until == 0 {
			return true
		}
	}
	for _, d := range s.doubts {
		if d.until == 0 {
			return true
		}
	}
	return false
}

// Bound takes the server's current version, which is no older than any write that
// had finished when t was taken.
func (s *Store) Bound(t Ticket, head Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !head.Ordered() || t.began < s.restored {
		return
	}
	for m := range s.marks.Values() {
		if m.until == 0 && m.placed <= t.began {
			m.until = head
			s.schedule(m.key, head)
		}
	}
	for scope, d := range s.doubts {
		if d.until == 0 && d.placed <= t.began {
			d.until = head
			s.setDoubt(scope, d)
		}
	}
	s.retire()
}

// ForgetWrites empties a store that has had no list, and for which none is under way.
// The first list will show the writes.
func (s *Store) ForgetWrites() {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, m := range slices.Collect(s.marks.Values()) {
		s.unmark(m)
	}
	s.dropDoubtsIn(types.NamespacedName{}, Ticket{began: s.now()})
	s.due = nil
}

// Newest returns the highest version that the server has shown, by watch or answer.
func (s *Store) Newest() Version {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(s.due) > 0 {
		return max(s.position, s.due[len(s.due)-1].at)
	}
	return s.position
}
