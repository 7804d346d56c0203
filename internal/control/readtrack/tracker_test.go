package readtrack

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/reconcile"
)

// These tests play orders of events that a server can't be made to produce on
// demand. Package builder tests the tracker against the real one.

// scripted is a topic and its feed.
type scripted struct {
	hooks.Feed
	kind string

	mu             sync.Mutex
	handler        change.Handler
	unsynced, gone bool
	stopped        bool
}

func (s *scripted) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *scripted) Kind() schema.GroupVersionKind { return schema.GroupVersionKind{Kind: s.kind} }
func (s *scripted) Namespaced() bool              { return true }
func (s *scripted) Absent() bool                  { return false }
func (s *scripted) Close()                        { s.locked(func() { s.handler = nil }) }

func (*scripted) Gone() bool { return false }

func (s *scripted) Stopped() (stopped bool) {
	s.locked(func() { stopped = s.stopped })
	return stopped
}

func (s *scripted) Follow(h hooks.Follower) (hooks.Feed, error) {
	if s.Stopped() {
		return nil, context.Canceled
	}
	s.locked(func() { s.handler = h })
	return s, nil
}

func (s *scripted) Synced() (synced bool) {
	s.locked(func() { synced = !s.unsynced })
	return synced
}

func (s *scripted) Has(types.NamespacedName) (has bool) {
	s.locked(func() { has = !s.gone })
	return has
}

type named struct {
	change.Object
	name string
}

func (n named) Key() types.NamespacedName { return types.NamespacedName{Name: n.name} }
func (n named) Metadata() runtime.Object  { return &metav1.PartialObjectMetadata{} }

// stage is a tracker with one key, "own", and the queue that it wakes.
type stage struct {
	t          *testing.T
	tracker    *Tracker[reconcile.Request]
	own, other *scripted

	read  hooks.Read
	while func() error // stands for the read
	wakes chan reconcile.Request
}

func (s *stage) queue() *link.Queue[reconcile.Request] {
	return &link.Queue[reconcile.Request]{Target: &link.Target[reconcile.Request]{
		Link:       &link.Link{Go: func(work func()) { go work() }},
		OnKeysLost: func(func(func(reconcile.Request) bool)) {},
		Schedule:   func(key reconcile.Request, _ schedule.Cause, _ keyqueue.AddOpts) { s.wakes <- key },
	}}
}

func onStage(t *testing.T, test func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t, own: &scripted{kind: "Own"}, other: &scripted{kind: "Other"}, wakes: make(chan reconcile.Request, 10)}
		s.read = hooks.Read{Kind: s.other.Kind(), Topic: s.other, Key: types.NamespacedName{Name: "dep"}}
		s.while = func() error { return nil }
		s.tracker = New(&Primary[reconcile.Request]{
			Kind: s.own.Kind().GroupKind(), Topic: s.own,
			ObjectOf: func(key reconcile.Request) types.NamespacedName { return key.NamespacedName },
			KeyOf:    func(object types.NamespacedName) reconcile.Request { return reconcile.Request{NamespacedName: object} },
		})
		ctx, stop := context.WithCancel(t.Context())
		if err := s.tracker.Start(ctx, s.queue()); err != nil {
			t.Fatal(err)
		}
		test(s)
		stop()
		if synctest.Wait(); slices.ContainsFunc([]*scripted{s.own, s.other}, func(s *scripted) bool { return s.handler != nil }) {
			t.Error("a handler has outlived the controller")
		}
	})
}

func (s *stage) run() {
	ctx, key := hooks.WithRun(s.t.Context(), &hooks.Run{}), s.tracker.primary.KeyOf(types.NamespacedName{Name: "own"})
	_ = s.tracker.Run(ctx, key, func() error { return hooks.RunFrom(ctx).Tracker(nil).Track(s.read, s.while) })
}

func (s *stage) expectWakes(want int) {
	s.t.Helper()
	if time.Sleep(3 * repairPeriod); len(s.wakes) != want {
		s.t.Fatalf("%d wakes so far, want %d", len(s.wakes), want)
	}
}

func (s *stage) expectKeys(want int) {
	s.t.Helper()
	s.tracker.mu.Lock()
	defer s.tracker.mu.Unlock()
	if got := s.tracker.graph.readers.Len(); got != want {
		s.t.Fatalf("%d keys are kept, want %d", got, want)
	}
}

func TestChangeDuringTheFirstReadWakesTheKey(t *testing.T) {
	onStage(t, func(s *stage) {
		s.while = func() error {
			s.other.handler.OnChange(change.Event{New: named{name: "dep"}})
			return nil
		}
		s.run()
		s.expectWakes(1)
	})
}

func TestFirstListWakesOnlyAKeyThatGaveUpOnIt(t *testing.T) {
	for wakes, err := range []error{nil, context.DeadlineExceeded} {
		onStage(t, func(s *stage) {
			s.other.unsynced, s.while = true, func() error { return err }
			s.run()
			s.other.handler.OnChange(change.Event{New: named{name: "dep"}, InitialList: true})
			s.expectWakes(0)
			s.other.locked(func() { s.other.unsynced = false })
			s.expectWakes(wakes)

			// Its namespace has left and come back.
			s.other.handler.OnChange(change.Event{New: named{name: "dep"}, InitialList: true})
			s.expectWakes(wakes + 1)
		})
	}
}

func TestMergedEventWakesListsThatMayHaveHeldTheLostVersion(t *testing.T) {
	onStage(t, func(s *stage) {
		s.read.Key, s.read.Labels = types.NamespacedName{}, labels.Set{"a": "b"}.AsSelector()
		s.run()
		e := change.Event{Old: named{name: "dep"}, New: named{name: "dep"}}
		s.other.handler.OnChange(e)
		s.expectWakes(0)
		e.Merged = true
		s.other.handler.OnChange(e)
		s.expectWakes(1)
	})
}

// orUnlabeled is a selector that its Requirements don't describe.
type orUnlabeled struct{ labels.Selector }

func (o orUnlabeled) Matches(l labels.Labels) bool { return !l.Has("a") || o.Selector.Matches(l) }

func TestListWithASelectorOfTheUsersOwnTypeMissesNoChange(t *testing.T) {
	onStage(t, func(s *stage) {
		s.read.Key, s.read.Labels = types.NamespacedName{}, orUnlabeled{labels.Set{"a": "b"}.AsSelector()}
		s.run()
		s.other.handler.OnChange(change.Event{New: named{name: "dep"}})
		s.expectWakes(1)
	})
}

func TestAStoppedCacheIsLetGoWithItsLastReader(t *testing.T) {
	onStage(t, func(s *stage) {
		held := func() bool {
			time.Sleep(2 * repairPeriod)
			return slices.ContainsFunc(s.tracker.currentFollowers(), func(f *follower[reconcile.Request]) bool { return f.topic == s.other })
		}
		s.run()
		s.other.locked(func() { s.other.stopped, s.other.handler = true, nil })
		if !held() {
			s.t.Error("a topic that a key depends on was dropped")
		}
		s.read.Topic = s.own
		if s.run(); held() {
			s.t.Error("a stopped topic that no key depends on is held")
		}
	})
}

func TestNothingIsKeptForAKeyWhoseObjectIsGone(t *testing.T) {
	deleted := change.Event{Old: named{name: "own"}}
	for name, notice := range map[string]func(*stage){
		"by its event":  func(s *stage) { s.own.handler.OnChange(deleted) },
		"by a last run": (*stage).run,
		"with no event": func(*stage) { time.Sleep(sweepPeriod + time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(s *stage) {
				s.run()
				s.own.handler.OnChange(deleted) // of a predecessor
				s.expectKeys(1)
				s.own.locked(func() { s.own.gone = true })
				notice(s)
				s.expectKeys(0)
			})
		})
	}
}

func TestRetainForgetsOnlyIdleKeysThatAreNotKept(t *testing.T) {
	tracker := New[string](nil)
	var ix index[string]
	for _, key := range []string{"kept", "lost", "running"} {
		r := tracker.graph.begin(key)
		if tracker.graph.depend(r, ix.object(types.NamespacedName{Name: "shared"})); key != "running" {
			tracker.graph.finish(r, r.runs, true)
		}
	}
	tracker.retain(func(key string) bool { return key == "kept" })
	woken := tracker.graph.dependents(nil, ix.all)
	if slices.Sort(woken); !slices.Equal(woken, []string{"kept", "running"}) || tracker.graph.readers.Len() != 2 {
		t.Errorf("%d keys are left, and a change wakes %v", tracker.graph.readers.Len(), woken)
	}
}

// keyed is a topic with no index, of a cluster-scoped kind.
type keyed struct{ *scripted }

func (keyed) Namespaced() bool                                    { return false }
func (keyed) IndexValues(string, change.Object) ([]string, error) { return nil, nil }

func (k keyed) Follow(h hooks.Follower) (hooks.Feed, error) {
	_, err := k.scripted.Follow(h)
	return k, err
}

func TestAListByTheKeyIsWokenByWhatItSelects(t *testing.T) {
	for _, test := range []struct{ namespace, byField string }{
		{"", "metadata.name=dep"},
		{"", "metadata.name!=another"},
		{"ignored", "metadata.name!=another,metadata.namespace="},
	} {
		onStage(t, func(s *stage) {
			s.read.Topic, s.read.Key = keyed{s.other}, types.NamespacedName{Namespace: test.namespace}
			s.read.Fields = fields.ParseSelectorOrDie(test.byField)
			s.run()
			s.other.handler.OnChange(change.Event{New: named{name: "another"}})
			s.expectWakes(0)
			s.other.handler.OnChange(change.Event{New: named{name: "dep"}})
			s.expectWakes(1)
		})
	}
}
