package store

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/shrink"
)

// Scope is a set of keys: all of them, those of one namespace, or one.
type Scope types.NamespacedName

// Everything is the scope of all keys.
var Everything Scope

// InNamespace returns the scope of a namespace, or Everything for metav1.NamespaceAll.
func InNamespace(namespace string) Scope { return Scope{Namespace: namespace} }

// IsKey reports whether the scope is one key.
func (s Scope) IsKey() bool { return s.Name != "" }

// Key returns the key of a scope that is one.
func (s Scope) Key() types.NamespacedName { return types.NamespacedName(s) }

func (s Scope) contains(other Scope) bool {
	return s == other || s == Everything || s == InNamespace(other.Namespace)
}

// enclosing returns the scopes that contain s, from the widest down to itself.
func (s Scope) enclosing() [3]Scope { return [...]Scope{Everything, InNamespace(s.Namespace), s} }

// tick is a time on a logical clock. It orders requests and responses where versions can't.
type tick uint64

// clock is shared by all stores, so that a Request means the same to each.
var clock atomic.Uint64

func now() tick { return tick(clock.Add(1)) }

// overlay is what the store knows ahead of its watch. Each entry ends when the watch reaches
// its version. One that is still at NoVersion gets a version from SetExpiry.
type overlay struct {
	assumed shrink.Map[types.NamespacedName, *assumption]
	// refreshed has the version of the last refresh of a namespace, or of Everything. Readers
	// have seen past the events up to there, which change only the watched state.
	refreshed map[Scope]Version
	// moved has the version at which another store's watch has last delivered a key. Handlers
	// too have seen past the key's events up to there, which change nothing.
	moved shrink.Map[types.NamespacedName, Version]
	// listed has the namespaces that were added from a list, which the events up to there don't change either.
	listed []listedSlots
	// expiries is sorted. It has an entry for each version in the maps above and among the
	// invalidations, and may have outdated ones too.
	expiries []expiry

	invalidated tick // when the latest invalidation was made
	restored    tick // when the server's history was last seen to start over
}

// assumption says that the visible state of a key is newer than the watched one. As in
// kube-scheduler's assume cache, it stands until the watch confirms it. There are two kinds:
//
//   - One at a version shows an object, or its absence, as the server had it at until.
//   - A tombstone hides a removed object. It begins at NoVersion, since the server doesn't
//     say at which version it removed one.
type assumption struct {
	key     types.NamespacedName
	watched *Record // the watched state, which it hides; nil if the watch has no such object
	until   Version
	made    tick
	removed uidHash // noObject, unless it is a tombstone
}

func atVersion(key types.NamespacedName, version Version) *assumption {
	return &assumption{key: key, until: version, removed: noObject}
}

func tombstone(key types.NamespacedName, removed uidHash) *assumption {
	return &assumption{key: key, until: NoVersion, removed: removed}
}

func (a *assumption) isTombstone() bool { return a.removed != noObject }

// invalidation says that the visible state of a scope may be older than a write of ours, so
// that a read must refresh it first.
type invalidation struct {
	kind  invalidationKind
	until Version // NoVersion if the write's is unknown
	made  tick
	// lastSeen is, for an unconfirmedDelete, the object's version before it.
	lastSeen Version
	// except has the parts of a wide scope that were refreshed since. It changes under mu.
	except map[Scope]bool
}

// invalidations are filed by namespace and then by name, so that a read passes over those of other namespaces.
type invalidations map[string]map[string]invalidation

func (all invalidations) get(scope Scope) (inv invalidation, ok bool) {
	inv, ok = all[scope.Namespace][scope.Name]
	return inv, ok
}

func (all invalidations) set(scope Scope, inv invalidation) {
	if all[scope.Namespace] == nil {
		all[scope.Namespace] = map[string]invalidation{}
	}
	all[scope.Namespace][scope.Name] = inv
}

func (all invalidations) delete(scope Scope) {
	if delete(all[scope.Namespace], scope.Name); len(all[scope.Namespace]) == 0 {
		delete(all, scope.Namespace)
	}
}

// within yields those that a scope contains. The caller may change or delete the one that it was given.
func (all invalidations) within(outer Scope) iter.Seq2[Scope, invalidation] {
	return func(yield func(Scope, invalidation) bool) {
		inNamespace := func(namespace string) bool {
			for name, inv := range all[namespace] {
				if !yield(Scope{Namespace: namespace, Name: name}, inv) {
					return false
				}
			}
			return true
		}
		switch {
		case outer.IsKey():
			if inv, ok := all.get(outer); ok {
				yield(outer, inv)
			}
		case outer != Everything:
			inNamespace(outer.Namespace)
		default:
			for namespace := range all {
				if !inNamespace(namespace) {
					return
				}
			}
		}
	}
}

type invalidationKind uint8

const (
	// unknownResult is a write of which we can't tell what it has left behind.
	unknownResult invalidationKind = iota
	// unconfirmedDelete has either removed an object or left it terminating. An event that
	// shows which ends the invalidation early.
	unconfirmedDelete
)

type expiry struct {
	at    Version
	scope Scope
}

// reached reports whether the watch has delivered every change up to v.
func (s *Store) reached(v Version) bool { return v != NoVersion && v <= s.Delivered() }

func (s *Store) refreshedAt(namespace string) Version {
	return max(s.refreshed[InNamespace(namespace)], s.refreshed[Everything])
}

// movedSince reports whether another store's watch has delivered key at version or later.
func (s *Store) movedSince(key types.NamespacedName, version Version) bool {
	return s.moved.Len() > 0 && version.Ordered() && version <= s.moved.Get(key)
}

// outdated reports whether handlers have seen past that version of key, although the watch has not.
func (s *Store) outdated(key types.NamespacedName, version Version) bool {
	return s.movedSince(key, version) || s.listedSince(key.Namespace, version)
}

// hiding returns the assumption that keeps a watched state of the given version from
// readers, or nil. It makes one if a refresh has shown a later state.
func (s *Store) hiding(key types.NamespacedName, version Version) *assumption {
	if a := s.assumed.Get(key); a != nil || len(s.refreshed) == 0 {
		return a
	}
	if at := s.refreshedAt(key.Namespace); version <= at {
		return s.assume(atVersion(key, at))
	}
	return nil
}

func (s *Store) assume(a *assumption) *assumption {
	a.watched, a.made = s.watched(a.key), now()
	s.assumed.Set(a.key, a)
	s.expireAt(a.until, Scope(a.key))
	return a
}

// endAssumption lets readers see the watched state again.
func (s *Store) endAssumption(a *assumption) {
	s.assumed.Delete(a.key)
	s.show(a.key, a.watched)
}

// checkTombstone looks at what the watch has said about the key of an assumption.
func (s *Store) checkTombstone(a *assumption, record *Record, deleted bool) {
	switch {
	case !a.isTombstone():
	case record.uid() == a.removed && deleted && !s.filtered:
		s.endAssumption(a)
	case record.uid() != a.removed && !deleted:
		// This object had the name either before the removed one or after it.
		s.invalidate(Scope(a.key), NoVersion)
	}
}

func (s *Store) invalidate(scope Scope, until Version) {
	if old, ok := s.invalid.get(scope); ok && (old.until == NoVersion || until != NoVersion && old.until > until) {
		until = old.until
	}
	s.setInvalidation(scope, invalidation{kind: unknownResult, until: until, made: now()})
}

func (s *Store) setInvalidation(scope Scope, inv invalidation) {
	s.expireAt(inv.until, scope)
	s.invalidated = max(s.invalidated, inv.made)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invalid.set(scope, inv)
}

func (s *Store) endInvalidation(scope Scope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invalid.delete(scope)
}

// validate notes that the store shows the server's answer for a whole scope, to a request that
// began at the given time. Of the invalidations made before then, those inside the scope end,
// and the wider ones no longer apply to it.
func (s *Store) validate(scope Scope, began tick) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wider := range scope.enclosing() {
		if inv, ok := s.invalid.get(wider); ok && wider != scope && inv.made <= began {
			if inv.except == nil {
				inv.except = map[Scope]bool{}
				s.invalid.set(wider, inv)
			}
			inv.except[scope] = true
		}
	}
	for inner, inv := range s.invalid.within(scope) {
		if inv.made <= began {
			s.invalid.delete(inner)
		}
	}
}

func (s *Store) expireAt(at Version, scope Scope) {
	if at != NoVersion {
		i, _ := slices.BinarySearchFunc(s.expiries, at+1, func(e expiry, v Version) int { return cmp.Compare(e.at, v) })
		s.expiries = slices.Insert(s.expiries, i, expiry{at, scope})
	}
}

// expire drops what the watch has caught up with.
func (s *Store) expire() {
	for len(s.expiries) > 0 && s.reached(s.expiries[0].at) {
		scope := s.expiries[0].scope
		if s.expiries = s.expiries[1:]; len(s.expiries) == 0 {
			s.expiries = nil
		}
		if a := s.assumed.Get(scope.Key()); a != nil && s.reached(a.until) {
			s.endAssumption(a)
		}
		if inv, _ := s.invalid.get(scope); s.reached(inv.until) {
			s.endInvalidation(scope)
		}
		if s.reached(s.refreshed[scope]) {
			delete(s.refreshed, scope)
		}
		if s.reached(s.moved.Get(scope.Key())) {
			s.moved.Delete(scope.Key())
		}
		s.listed = slices.DeleteFunc(s.listed, func(l listedSlots) bool { return s.reached(l.version) })
	}
}

// forgetVersions drops the refreshes, moves, lists and expiries, for when their versions no longer apply.
func (s *Store) forgetVersions() {
	s.refreshed, s.moved, s.listed, s.expiries = nil, shrink.Map[types.NamespacedName, Version]{}, nil, nil
}
