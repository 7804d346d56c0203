package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file lets the namespaces of a store's watch change, without a list of those that stay.
// To add some, the watch is widened first, and they are listed after that. Either may be ahead:
//
//	  what happens                        call             the addition has   the store shows
//	1 the wider watch resumes from v4     BeginAddition    nothing            nothing of them
//	2 the list is taken at v7                              nothing            nothing of them
//	3 the watch delivers a at v5          Addition.Apply   a at v5            nothing of them
//	4 the list arrives: a at v6, b at v2  Addition.Commit                     a at v6, b at v2
//	5 the watch delivers a at v6          Apply                               the same: it is before v7
//
// Had the watch brought a at v8 by step 4, that would have replaced the list's.
//
// Own writes and refreshes in the added namespaces count from step 1 on, as they do before a first list.

// listedSlots says that the watched state of some namespaces is that of a list, which the watch has yet to reach.
type listedSlots struct {
	slots   slots.Set
	version Version
}

// listedSince reports whether the watched state of a namespace is from a list at version or later.
func (s *Store) listedSince(namespace string, version Version) bool {
	return slices.ContainsFunc(s.listed, func(l listedSlots) bool {
		return version.Ordered() && version <= l.version && l.slots.HasNamespace(namespace)
	})
}

// Retain drops all that it has of the namespaces outside kept, and frees their memory. That is no
// change: the objects still exist. It calls no index function.
func (s *Store) Retain(kept slots.Set) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.unlisted = s.unlisted.With(slots.All.Without(kept))
	for _, key := range slices.Collect(s.assumed.Keys()) {
		if !kept.HasNamespace(key.Namespace) {
			s.assumed.Delete(key)
		}
	}
	remaining := s.table.only(func(r *Record) bool { return kept.HasNamespace(r.Key().Namespace) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table = remaining
	for scope := range s.invalid.within(Everything) {
		if scope != Everything && !kept.HasNamespace(scope.Namespace) {
			s.invalid.delete(scope)
		}
	}
}

// ReplaceWithin is Replace for a store whose namespaces can change. From now on it has those of
// the list that are in kept.
func (l *Listing) ReplaceWithin(kept slots.Set, version Version) []Change {
	l.keep(func(r *Record) bool { return kept.HasNamespace(r.Key().Namespace) })
	changes := l.Replace(version)
	l.store.writing.Lock()
	defer l.store.writing.Unlock()
	l.store.unlisted = slots.All.Without(kept)
	return changes
}

// Addition gathers the events of namespaces that the watch has begun to cover, until their list is
// there. Its calls must not overlap each other, or those that feed the store the watch.
type Addition struct {
	Slots slots.Set

	store *Store
	from  Version
	last  map[types.NamespacedName]lastEvent
}

type lastEvent struct {
	record  *Record // nil after a delete
	version Version
}

// BeginAddition must be called before the wider watch is opened.
func (s *Store) BeginAddition(added slots.Set) *Addition {
	return &Addition{Slots: added, store: s, from: s.Delivered(), last: map[types.NamespacedName]lastEvent{}}
}

// Apply takes an event in one of the added namespaces.
func (a *Addition) Apply(item *raw.Item, deleted bool) {
	e := lastEvent{version: ParseVersion(string(item.Meta.ResourceVersion))}
	if !deleted {
		e.record = a.store.newRecord(item, nil, inList)
	}
	a.last[keyOf(item)] = e
}

// Commit adds the namespaces to the store, from a list of just them, and returns a create for each
// object. It refuses a list that is older than the watch's start, as one is after a restore.
func (a *Addition) Commit(l *Listing, version Version) (creates []Change, ok bool) {
	if !version.Ordered() || version < a.from {
		return nil, false
	}
	l.keep(func(r *Record) bool { return a.last[r.Key()].version <= version })
	for key, e := range a.last {
		if e.version > version && e.record != nil {
			l.put(key, e.record, nil)
		}
	}

	s := a.store
	s.writing.Lock()
	defer s.writing.Unlock()
	known := max(version, s.Delivered()) // the version whose state the records now are
	for _, own := range slices.Collect(s.assumed.Values()) {
		if a.Slots.HasNamespace(own.key.Namespace) {
			l.settle(own, l.includes(own, known))
		}
	}
	// A refresh at that very version may be from before the watch was widened. Only a later one hides the list.
	l.publish(a.Slots, known+1)
	for _, r := range l.table.all() {
		creates = append(creates, Change{New: r})
	}
	s.unlisted = s.unlisted.Without(a.Slots)
	if !s.reached(version) {
		s.listed = append(s.listed, listedSlots{a.Slots, version})
		s.expireAt(version, Everything)
	}
	return creates, true
}
