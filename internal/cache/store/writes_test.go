package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/compress"
)

// revision is one write in the server's history. object is nil for a removal.
type revision struct {
	key    types.NamespacedName
	object *object
}

// world is a server, a watch and any number of requests, which take their steps in
// random order. history[v] is the write that made version v.
type world struct {
	*testing.T
	rng      *rand.Rand
	filtered bool
	store    *Store
	handler  mirror
	log      []string

	history   []revision
	delivered int // the watch's position
	listing   bool
	steps     []func() // the next step of each request under way

	// The store hears of writes in the watched slots, and reads get the held ones. See slots_test.go.
	watched, held slots.Set
	addition      *Addition

	// floor is, for each key, the version below which no read may go: that of an
	// acknowledged write, a delivered event or an earlier read.
	floor map[types.NamespacedName]int
}

var worldKeys = []types.NamespacedName{{Namespace: "x", Name: "a"}, {Namespace: "x", Name: "b"}, {Namespace: "y", Name: "a"}}

func TestReadsNeverGoBackInAnyInterleaving(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5000) {
		newWorld(t, seed).play()
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		T: t, rng: rand.New(rand.NewPCG(seed, 1)), filtered: seed%2 == 1, handler: mirror{}, history: make([]revision, 2),
		watched: slots.All, held: slots.All, floor: map[types.NamespacedName]int{},
	}
	w.store = New(Options{Compressor: &compress.Compressor{}, Filtered: w.filtered})
	w.note("seed %d", seed)
	return w
}

func (w *world) play(more ...func()) {
	w.relist()
	// Each run has its own mix, so that some have a watch that is all but stalled.
	var actions []func()
	for _, action := range []func(){w.foreignWrite, w.ownWrite, w.ownWrite, w.step, w.step, w.step, w.deliver, w.read, w.read} {
		actions = append(actions, slices.Repeat([]func(){action}, 1+w.rng.IntN(6))...)
	}
	actions = append(append(actions, w.relist, w.setExpiry, w.deleteAll), more...)
	for range 80 + 20*len(more) {
		pick(w.rng, actions...)()
	}
	w.catchUp()
}

func (w *world) note(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) fail(format string, args ...any) {
	w.Helper()
	w.Fatalf("%s\n%s", fmt.Sprintf(format, args...), strings.Join(w.log, "\n"))
}

func (w *world) head() int { return len(w.history) - 1 }

func (w *world) later(step func()) { w.steps = append(w.steps, step) }

func (w *world) step() {
	if len(w.steps) > 0 {
		i := w.rng.IntN(len(w.steps))
		step := w.steps[i]
		w.steps = slices.Delete(w.steps, i, i+1)
		step()
	}
}

func (w *world) stored(key types.NamespacedName, version int) *object {
	for ; version > 0; version-- {
		if w.history[version].key == key {
			return w.history[version].object
		}
	}
	return nil
}

func (w *world) selects(o *object) bool { return o != nil && (!w.filtered || o.Labels["in"] == "yes") }

// selected is the state that the cache should have of a key at a version.
func (w *world) selected(key types.NamespacedName, version int) *object {
	if o := w.stored(key, version); w.selects(o) {
		return o
	}
	return nil
}

// mutate makes the server create, update or remove an object, or do nothing to it.
func (w *world) mutate(key types.NamespacedName) (o *object, removed bool) {
	old := w.stored(key, w.head())
	switch n := w.rng.IntN(10); {
	case old != nil && n == 0:
		return old, false
	case old != nil && n < 5:
		w.history = append(w.history, revision{key: key})
		w.note("server: %d removes %s", w.head(), key)
		return old, true
	}
	version := strconv.Itoa(w.head() + 1)
	o = &object{ObjectMeta: metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, UID: types.UID("u" + version), ResourceVersion: version,
		Labels: map[string]string{"in": pick(w.rng, "yes", "yes", "no")},
	}}
	if old != nil {
		o.UID = old.UID
	}
	w.history = append(w.history, revision{key, o})
	w.note("server: %s writes %s %s, selected: %v", version, key, o.UID, w.selects(o))
	return o, false
}

func (w *world) foreignWrite() {
	if w.rng.IntN(4) == 0 {
		w.history = append(w.history, revision{}) // some other resource
		return
	}
	w.mutate(pick(w.rng, worldKeys...))
}

func (w *world) raise(key types.NamespacedName, version int) {
	w.floor[key] = max(w.floor[key], version)
}

func (w *world) ownWrite() {
	key, id := pick(w.rng, worldKeys...), len(w.log)
	req := w.store.Begin(Scope(key))
	w.note("write %d of %s begins", id, key)
	w.later(func() {
		o, removed := w.mutate(key)
		version := w.head()
		if !removed {
			version = int(versionOf(o))
		}
		w.later(func() {
			response := pick(w.rng, "whole", "whole", "whole", "whole", "lost", "only a version")
			switch {
			case !w.watched.HasNamespace(key.Namespace):
			case response == "lost":
				w.store.Invalidate(req, Scope(key), 0)
			case removed:
				w.store.Removed(req, key, o.UID)
			case response == "whole":
				w.store.Wrote(req, itemOf(o), w.selects(o))
			default:
				w.store.Invalidate(req, Scope(key), versionOf(o))
			}
			w.note("write %d, at version %d, is answered: %s", id, version, response)
			w.raise(key, version)
		})
	})
}

func (w *world) deleteAll() {
	scope := InNamespace("x")
	req := w.store.Begin(scope)
	w.later(func() {
		removed, before := map[types.NamespacedName]int{}, map[types.NamespacedName]Version{}
		for _, key := range worldKeys {
			if old := w.stored(key, w.head()); scope.contains(Scope(key)) && old != nil {
				before[key] = versionOf(old)
				w.history = append(w.history, revision{key: key})
				w.note("server: %d removes %s in bulk", w.head(), key)
				removed[key] = w.head()
			}
		}
		w.later(func() {
			named := w.rng.IntN(2) == 0
			w.note("the bulk removal of %v is answered, with their names: %v", removed, named)
			told := w.watched.HasNamespace(scope.Namespace)
			if told && !named {
				w.store.Invalidate(req, scope, 0)
			}
			for key, version := range removed {
				if told && named {
					w.store.InvalidateDeleted(req, key, before[key])
				}
				w.raise(key, version)
			}
		})
	})
}

// deliver moves the watch on by one version.
func (w *world) deliver() {
	if w.listing || w.delivered == w.head() {
		return
	}
	w.delivered++
	key := w.history[w.delivered].key
	before, after := w.selected(key, w.delivered-1), w.selected(key, w.delivered)
	switch {
	case after != nil:
		w.apply(after, false)
	case before != nil:
		last := before.DeepCopy()
		last.ResourceVersion = strconv.Itoa(w.delivered)
		w.apply(last, true)
	case w.rng.IntN(3) == 0:
		w.store.Advance(Version(w.delivered))
	default:
		return
	}
	w.note("watch: %d", w.delivered)
	w.raise(key, w.delivered)
}

// list reads a scope in one later step, and finishes in another.
func (w *world) list(scope Scope, within slots.Set, finish func(*Listing, int)) {
	listing, id := w.store.BeginListing(false), len(w.log)
	w.note("list %d of %s begins", id, scope)
	w.later(func() {
		version := w.head()
		for _, key := range worldKeys {
			if o := w.selected(key, version); o != nil && scope.contains(Scope(key)) && within.HasNamespace(key.Namespace) {
				listing.Add(itemOf(o))
			}
		}
		w.later(func() {
			w.note("list %d ends at version %d", id, version)
			finish(listing, version)
		})
	})
}

func (w *world) relist() {
	if w.listing {
		return
	}
	w.listing, w.addition = true, nil
	w.list(Everything, w.watched, func(listing *Listing, version int) {
		w.note("it was a relist")
		w.replace(listing, Version(version))
		w.listing, w.delivered = false, version
		for _, key := range worldKeys {
			w.raise(key, version)
		}
	})
}

func (w *world) setExpiry() {
	req := w.store.Begin(Everything)
	w.later(func() {
		head := w.head()
		w.later(func() {
			w.note("expiry at %d", head)
			w.store.SetExpiry(req, Version(head))
		})
	})
}

// read does what the informer does, and checks the result against what was known
// when it began.
func (w *world) read() {
	if w.delivered == 0 {
		return
	}
	key := pick(w.rng, worldKeys...)
	floor := w.floor[key]
	var attempt func()
	look := func() {
		got := objectOf(w.store.Get(key))
		for version := floor; version <= w.head(); version++ {
			if want := w.selected(key, version); (want == nil) == (got == nil) && (got == nil || got.ResourceVersion == want.ResourceVersion) {
				w.note("read of %s shows version %d", key, version)
				w.raise(key, version)
				return
			}
		}
		w.fail("a read of %s gave %v, which it never was from version %d on", key, got, floor)
	}
	attempt = func() {
		if !w.held.HasNamespace(key.Namespace) {
			return // the server answers
		}
		if len(w.store.Invalidated(Scope(key))) == 0 {
			look()
			return
		}
		// A List refreshes more than the key.
		scopes := Scope(key).enclosing()
		scope := pick(w.rng, scopes[0], scopes[1], scopes[2], scopes[2])
		watched, held := w.watched, w.held
		w.list(scope, watched, func(listing *Listing, version int) {
			covered := w.watched.Without(watched).Empty()
			if covered && listing.Refresh(scope, Version(version)) && w.held == held {
				look()
			} else {
				attempt()
			}
		})
	}
	attempt()
}

func (w *world) catchUp() {
	for len(w.steps) > 0 {
		w.step()
	}
	for w.delivered < w.head() {
		w.deliver()
	}
	w.store.Advance(Version(w.head()))
	w.store.SetExpiry(w.store.Begin(Everything), Version(w.head()))

	want := mirror{}
	for _, key := range worldKeys {
		o := w.selected(key, w.head())
		if !w.held.HasNamespace(key.Namespace) {
			o = nil
		}
		if o != nil {
			want[key] = o
		}
		if got := objectOf(w.store.Get(key)); !sameState(got, o) {
			w.fail("in the end %s is %v, want %v", key, got, o)
		}
	}
	if !maps.EqualFunc(want, w.handler, sameState) {
		w.fail("the changes add up to %v, want %v", w.handler, want)
	}
	if s := w.store; s.assumed.Len()+len(s.invalid)+len(s.refreshed)+len(s.listed)+len(s.expiries) > 0 {
		w.fail("left over: %d assumptions, invalidations %v, refreshes %v, expiries %v", s.assumed.Len(), s.invalid, s.refreshed, s.expiries)
	}
}
