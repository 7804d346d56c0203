package store

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/shrink"
)

// tick orders requests and their answers where versions can't.
type tick uint64

// Ticket is taken before a request is sent. The answer is at least as new as
// everything that the store was told before. The zero Ticket claims nothing.
type Ticket struct {
	began   tick
	watched identity // the object that the watch had under the request's key
}

// overlay is what the store knows ahead of the watch.
type overlay struct {
	marks shrink.Map[types.NamespacedName, *mark]
	// floors holds, for a namespace or "" for all, the version of a refresh that was
	// ahead of the watch. Events up to it don't reach the visible view.
	floors map[string]Version
	// due is sorted, and has an entry for each version in a mark, doubt or floor.
	// It may have stale ones too.
	due []deadline

	clock    tick
	restored tick // when the server's history was last seen to start over
}

// mark says that the visible state of a key is newer than the watched one.
type mark struct {
	key     types.NamespacedName
	watched *Record
	// until is where the watch will have caught up. It is zero only in a tombstone,
	// since the server doesn't say at which version it removed an object.
	until  Version
	dead   identity // in a tombstone, the object that was removed
	placed tick
}

// doubt says that the visible state of a scope may be older than a write of ours.
// A scope is a key, or a whole namespace if its name is empty.
type doubt struct {
	until  Version // zero if the write's version is unknown
	placed tick
	// deletedAfter is set if the write was a delete of the object that had this version. A
	// later delete event then settles the doubt.
	deletedAfter Version
	// cleared are the parts of a wide scope that were refreshed since. It changes under mu.
	cleared map[types.NamespacedName]bool
}

type deadline struct {
	at    Version
	scope types.NamespacedName
}

func covers(scope, key types.NamespacedName) bool {
	if scope.Name != "" {
		return scope == key
	}
	return scope.Namespace == "" || scope.Namespace == key.Namespace
}

func (s *Store) now() tick {
	s.clock++
	return s.clock
}

func (s *Store) reached(v Version) bool { return v != 0 && v <= s.position }

func (s *Store) floor(namespace string) Version { return max(s.floors[namespace], s.floors[""]) }

// covering returns the mark that keeps a watched state of the given version out of
// the visible view, or nil.
func (s *Store) covering(key types.NamespacedName, version Version) *mark {
	if m := s.marks.Get(key); m != nil || len(s.floors) == 0 {
		return m
	}
	if floor := s.floor(key.Namespace); version <= floor {
		return s.mark(key, floor, 0)
	}
	return nil
}

func (s *Store) mark(key types.NamespacedName, until Version, dead identity) *mark {
	m := &mark{key: key, watched: s.watched(key), until: until, dead: dead, placed: s.now()}
	s.marks.Set(key, m)
	s.schedule(key, until)
	return m
}

func (s *Store) unmark(m *mark) {
	s.marks.Delete(m.key)
	s.show(m.key, m.watched)
}

// checkTombstone looks at what the watch has said about a marked key.
func (s *Store) checkTombstone(m *mark, record *Record, deleted bool) {
	switch {
	case m.dead == 0:
	case record.uid() == m.dead && deleted && !s.filtered:
		s.unmark(m)
	case record.uid() != m.dead && !deleted:
		// This object had the name either before the dead one or after it.
		s.doubt(m.key, 0)
	}
}

func (s *Store) doubt(scope types.NamespacedName, until Version) {
	if old, ok := s.doubts[scope]; ok && (old.until == 0 || until != 0 && old.until > until) {
		until = old.until
	}
	s.setDoubt(scope, doubt{until: until, placed: s.now()})
}

func (s *Store) setDoubt(scope types.NamespacedName, d doubt) {
	s.schedule(scope, d.until)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubts[scope] = d
}

func (s *Store) dropDoubt(scope types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.doubts, scope)
}

// dropDoubtsIn drops the doubts that an answer about the whole scope has settled, and takes
// the scope out of wider ones.
func (s *Store) dropDoubtsIn(scope types.NamespacedName, t Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wider := range around(scope) {
		if d, ok := s.doubts[wider]; ok && wider != scope && d.placed <= t.began {
			if d.cleared == nil {
				d.cleared = map[types.NamespacedName]bool{}
				s.doubts[wider] = d
			}
			d.cleared[scope] = true
		}
	}
	settled := func(doubted types.NamespacedName, d doubt) bool { return covers(scope, doubted) && d.placed <= t.began }
	if scope.Name == "" {
		maps.DeleteFunc(s.doubts, settled)
	} else if settled(scope, s.doubts[scope]) {
		delete(s.doubts, scope)
	}
}

// around returns the scopes that cover a scope, down to itself.
func around(scope types.NamespacedName) [3]types.NamespacedName {
	return [...]types.NamespacedName{{}, {Namespace: scope.Namespace}, scope}
}

func (s *Store) schedule(scope types.NamespacedName, at Version) {
	if at != 0 {
		i, _ := slices.BinarySearchFunc(s.due, at+1, func(d deadline, v Version) int { return cmp.Compare(d.at, v) })
		s.due = slices.Insert(s.due, i, deadline{at, scope})
	}
}

// retire drops what the watch has caught up with.
func (s *Store) retire() {
	for len(s.due) > 0 && s.reached(s.due[0].at) {
		scope := s.due[0].scope
		if s.due = s.due[1:]; len(s.due) == 0 {
			s.due = nil
		}
		if m := s.marks.Get(scope); m != nil && s.reached(m.until) {
			s.unmark(m)
		}
		if s.reached(s.doubts[scope].until) {
			s.dropDoubt(scope)
		}
		if s.reached(s.floors[scope.Namespace]) {
			delete(s.floors, scope.Namespace)
		}
	}
}
