package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/raw"
)

// This file takes the responses to our own writes. Here is one key with a watch that lags:
//
//	   what happens                    call        watched  visible  the store keeps
//	 1 the watch delivers v5           Apply       v5       v5
//	 2 our update returns v7           Wrote       v5       v7       an assumption until v7
//	 3 someone else's v6 is delivered  Apply       v6       v7       the same
//	 4 v7 is delivered                 Apply       v7       v7
//	 5 our patch loses its response    Invalidate  v7       v7       an invalidation
//	 6 a read lists the key, gets v8   Refresh     v7       v8       an assumption until v8
//	 7 our delete returns a Status     Removed     v7       none     a tombstone for the UID
//	 8 v8 is delivered                 Apply       v8       none     the same
//	 9 the delete is delivered         Apply       none     none
//
// Handlers hear of steps 1, 3, 4, 8 and 9, as they would without the writes. Readers never see
// v6, and between steps 5 and 6 they wait.
//
// With a selector, the event of step 9 may mean only that the object has left it, and would
// not come at all if it had left before. So that tombstone, like an invalidation that no read
// asks about, stays until SetExpiry has given it a version and the watch has got there.
//
// Requests overlap, and responses arrive in any order. Versions order them where they can.
// Elsewhere the Request tells whether one began after an entry was made. If neither decides,
// the key is invalidated.

// Request marks the time just before a request is sent. Its response is at least as new as all
// that any store was told before then. The zero Request is earlier than everything.
type Request struct {
	began tick
	// The object that this store's watch had under the request's key, if it had one.
	store   *Store
	watched uidHash
}

// Begin returns a Request that begins now. If scope is a key, it notes which object that has.
func (s *Store) Begin(scope Scope) Request {
	s.writing.Lock()
	defer s.writing.Unlock()
	req := Request{began: now()}
	if r := s.watched(scope.Key()); r != nil {
		req.store, req.watched = s, r.uid()
	}
	return req
}

// unordered reports whether the server's versions can't be ordered. Writes are then ignored,
// and reads get the watched state.
func (s *Store) unordered() bool { return s.Delivered()&opaque != 0 }

// Wrote shows the object that a write returned. If it isn't selected by the watch's
// selectors, it is shown as absent.
func (s *Store) Wrote(req Request, item *raw.Item, selected bool) {
	key, version := keyOf(item), ParseVersion(string(item.Meta.ResourceVersion))
	var record *Record
	if selected {
		// The store has it already if the event came first, or the write changed nothing.
		if record = s.Get(key); !record.is(item) {
			record = s.newRecord(item, nil, alone)
		}
	}

	s.writing.Lock()
	defer s.writing.Unlock()
	if !version.Ordered() || s.unordered() {
		return
	}
	if s.accept(req, key, hashUID(item.Meta.UID), version) {
		s.showItem(key, record, item)
	}
	s.expire()
	if inv, ok := s.invalid.get(Scope(key)); ok && inv.made <= req.began {
		s.endInvalidation(Scope(key))
	}
}

// Has reports whether reads show just that version of an object.
func (s *Store) Has(item *raw.Item) bool { return s.Get(keyOf(item)).is(item) }

// accept takes a response by which key had the object uid, or noObject, at version. It reports
// whether that is later than what readers see. The caller must then show it.
func (s *Store) accept(req Request, key types.NamespacedName, uid uidHash, version Version) bool {
	a, refreshed := s.assumed.Get(key), s.refreshedAt(key.Namespace)
	switch {
	case req.began < s.restored:
		// The version may belong to the history that was lost.
		s.invalidate(Scope(key), NoVersion)
		return false
	case a != nil && a.isTombstone() && req.began < a.made:
		// The request overlapped the removal, and either may have come first.
		if uid != a.removed {
			s.invalidate(Scope(key), NoVersion)
		}
		return false
	case a != nil && a.isTombstone():
		if known := max(version, refreshed); s.reached(known) || s.listedSince(key.Namespace, known) {
			s.endAssumption(a)
			return false
		}
		if s.outdated(key, version) {
			return false
		}
		version = max(version, refreshed)
	case s.reached(version), version <= refreshed, s.outdated(key, version), a != nil && version <= a.until:
		return false
	}
	s.assume(atVersion(key, version))
	return true
}

// Adopt is Wrote for what another store, of the same compressor and transform, has found out
// since req began: that key had record, or no object, at a version.
func (s *Store) Adopt(req Request, key types.NamespacedName, record *Record, version Version, selected bool) {
	s.writing.Lock()
	defer s.writing.Unlock()
	uid := noObject
	if record != nil {
		uid = record.uid()
	} else if a := s.assumed.Get(key); a != nil && a.isTombstone() {
		return // it says the same
	}
	if !selected {
		record = nil
	}
	if version.Ordered() && !s.unordered() && s.accept(req, key, uid, version) {
		s.show(key, record)
	}
}

// Removed hides an object that a write has removed for certain.
func (s *Store) Removed(req Request, key types.NamespacedName, uid types.UID) {
	removed := hashUID([]byte(uid))
	s.writing.Lock()
	defer s.writing.Unlock()
	a, visible, watched := s.assumed.Get(key), s.table.get(key), s.watched(key)
	switch {
	case s.unordered():
	case req.began < s.restored:
		s.invalidate(Scope(key), NoVersion)
	case !s.filtered && req.store == s && req.watched == removed && (s.watchLacks(key) || watched != nil && watched.uid() != removed):
		// The event came before the response.
	case visible != nil && visible.uid() == removed, visible == nil && a == nil:
		s.assume(tombstone(key, removed))
		s.show(key, nil)
	case a == nil || a.removed != removed:
		// The key shows another object, which may be an earlier or a later one.
		s.invalidate(Scope(key), NoVersion)
	}
}

// Invalidate notes a write whose result is unknown. The version is the write's, or NoVersion.
func (s *Store) Invalidate(req Request, scope Scope, version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if req.began < s.restored {
		version = NoVersion
	}
	if !s.unordered() && version&opaque == 0 && !s.reached(version) {
		s.invalidate(scope, version)
	}
}

// InvalidateDeleted notes a delete of the object that had the given version under key, when the
// response doesn't say whether a finalizer or a grace period has kept it.
func (s *Store) InvalidateDeleted(req Request, key types.NamespacedName, version Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, invalid := s.invalid.get(Scope(key))
	switch {
	case s.unordered():
	case invalid || req.began < s.restored || !version.Ordered():
		s.invalidate(Scope(key), NoVersion)
	case s.reached(version) && s.watchLacks(key) && s.table.get(key) == nil, s.table.get(key).lingersAfter(version):
		// The event came before the response.
	default:
		s.setInvalidation(Scope(key), invalidation{kind: unconfirmedDelete, made: now(), lastSeen: version})
	}
}

// Invalidated returns the scopes to refresh before a read. None is wider than the read.
func (s *Store) Invalidated(read Scope) (scopes []Scope) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.invalid) == 0 {
		return nil
	}
	for _, scope := range read.enclosing() {
		if inv, ok := s.invalid.get(scope); ok && !inv.except[read] && !inv.except[InNamespace(read.Namespace)] {
			return []Scope{read}
		}
	}
	for scope := range s.invalid.within(read) {
		scopes = append(scopes, scope)
	}
	return scopes
}

// NeedsExpiry reports whether a tombstone or an invalidation has no version at which to end.
func (s *Store) NeedsExpiry() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	for a := range s.assumed.Values() {
		if a.until == NoVersion {
			return true
		}
	}
	for _, inv := range s.invalid.within(Everything) {
		if inv.until == NoVersion {
			return true
		}
	}
	return false
}

// SetExpiry lets the tombstones and invalidations that have no version end at head. That is the
// server's current version, which is no older than any write that had finished when req began.
func (s *Store) SetExpiry(req Request, head Version) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !head.Ordered() || req.began < s.restored {
		return
	}
	for a := range s.assumed.Values() {
		if a.until == NoVersion && a.made <= req.began {
			a.until = head
			s.expireAt(head, Scope(a.key))
		}
	}
	for scope, inv := range s.invalid.within(Everything) {
		if inv.until == NoVersion && inv.made <= req.began {
			inv.until = head
			s.setInvalidation(scope, inv)
		}
	}
	s.expire()
}

// ForgetWrites empties a store that has had no list, and for which none is under way.
// The first list will show the writes.
func (s *Store) ForgetWrites() {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, a := range slices.Collect(s.assumed.Values()) {
		s.endAssumption(a)
	}
	s.validate(Everything, now())
	s.forgetVersions()
}

// Newest returns the highest version that the server has shown, by watch or response.
func (s *Store) Newest() Version {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(s.expiries) > 0 {
		return max(s.Delivered(), s.expiries[len(s.expiries)-1].at)
	}
	return s.Delivered()
}

// Shows reports whether reads show every change up to v, by the watch or by a refresh.
func (s *Store) Shows(v Version) bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	return v.Ordered() && !s.unordered() && (v <= s.Delivered() || v <= s.refreshed[Everything])
}
