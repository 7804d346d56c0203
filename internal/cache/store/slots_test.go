package store

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/compress"
)

// Here the world of writes_test.go also gains and loses namespaces, as a split partition does.

func TestReadsNeverGoBackWhileSlotsComeAndGo(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5000) {
		w := newWorld(t, seed)
		w.play(w.lose, w.gain, w.gain, w.gain)
	}
}

func slotsOf(namespace string) slots.Set {
	slot := slots.OfNamespace(namespace)
	return slots.Of(slots.Range{First: slot, Last: slot})
}

func (w *world) lose() {
	namespace := pick(w.rng, worldKeys...).Namespace
	w.note("%s is lost", namespace)
	w.watched, w.held = w.watched.Without(slotsOf(namespace)), w.held.Without(slotsOf(namespace))
	w.store.Retain(w.watched)
	maps.DeleteFunc(w.handler, func(key types.NamespacedName, _ *object) bool { return key.Namespace == namespace })
	if w.addition != nil && w.addition.Slots.HasNamespace(namespace) {
		w.add()
	}
}

func (w *world) gain() {
	namespace := pick(w.rng, worldKeys...).Namespace
	if w.listing || w.watched.HasNamespace(namespace) {
		return
	}
	w.note("%s is gained", namespace)
	w.watched = w.watched.With(slotsOf(namespace))
	for _, key := range worldKeys {
		if key.Namespace == namespace {
			w.raise(key, w.head()) // no start may be stale
		}
	}
	pick(w.rng, w.add, w.add, w.add, w.relist)()
}

// add lists the slots that are not yet held, beside the watch.
func (w *world) add() {
	addition := w.store.BeginAddition(w.watched.Without(w.held))
	w.addition = addition
	w.list(Everything, addition.Slots, func(listing *Listing, version int) {
		if w.addition != addition {
			return
		}
		w.note("it was an addition")
		creates, ok := addition.Commit(listing, Version(version))
		if !ok {
			w.fail("the list was refused")
		}
		w.handler.apply(w.T, creates)
		w.held, w.addition = w.watched, nil
		for _, key := range worldKeys {
			if addition.Slots.HasNamespace(key.Namespace) {
				w.raise(key, version)
			}
		}
	})
}

// apply takes an event, from a server that ignores the slots.
func (w *world) apply(o *object, deleted bool) {
	if w.held.HasNamespace(o.Namespace) {
		w.handler.apply(w.T, w.store.Apply(nil, itemOf(o), deleted))
		return
	}
	if w.addition != nil && w.addition.Slots.HasNamespace(o.Namespace) {
		w.addition.Apply(itemOf(o), deleted)
	}
	w.store.Advance(versionOf(o))
}

func (w *world) replace(listing *Listing, version Version) {
	changes := listing.ReplaceWithin(w.watched, version)
	w.held = w.watched
	w.handler.apply(w.T, slices.DeleteFunc(changes, func(c Change) bool { return !w.held.HasNamespace(cmp.Or(c.New, c.Old).Key().Namespace) }))
}

// gaining returns a store whose watch is at v5, and which has had an object in x at v3, but has lost x.
func gaining() (_ *Store, _ *object, begunBeforeLoss Request) {
	s := New(Options{Compressor: &compress.Compressor{}})
	o := &object{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "a", UID: "u", ResourceVersion: "3"}}
	s.Apply(nil, itemOf(o), false)
	s.Advance(5)
	begunBeforeLoss = s.Begin(Scope(keyOfObject(o)))
	s.Retain(slotsOf("y"))
	return s, o, begunBeforeLoss
}

func TestARefreshOfTheOtherSlotsDoesNotHideAnAdditionOfTheSameVersion(t *testing.T) {
	s, o, _ := gaining()
	s.BeginRefresh().Refresh(Everything, 7)
	addition, listing := s.BeginAddition(slotsOf("x")), s.BeginListing(false)
	listing.Add(itemOf(o))
	if addition.Commit(listing, 7); s.Get(keyOfObject(o)) == nil {
		t.Error("the listed object is missing")
	}
}

func TestADeleteDuringAnAdditionDoesNotPassForOneThatTheWatchHasShown(t *testing.T) {
	for name, remove := range map[string]func(*Store, Request, *object){
		"one":     func(s *Store, req Request, o *object) { s.Removed(req, keyOfObject(o), o.UID) },
		"in bulk": func(s *Store, req Request, o *object) { s.InvalidateDeleted(req, keyOfObject(o), versionOf(o)) },
	} {
		s, o, req := gaining()
		addition, listing := s.BeginAddition(slotsOf("x")), s.BeginListing(false)
		listing.Add(itemOf(o))
		remove(s, req, o)
		if addition.Commit(listing, 7); s.Get(keyOfObject(o)) != nil && len(s.Invalidated(Scope(keyOfObject(o)))) == 0 {
			t.Errorf("%s: reads show the deleted object", name)
		}
	}
}
