// Package readtrack wakes a controller's keys when something changes that their
// reconciles have read from the cache.
//
// A read is noted, and its kind followed, before it is made. A change reaches the
// store before it reaches a handler, so either the read sees it or it wakes the key.
package readtrack

import (
	"context"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// Primary is the kind whose objects a controller's keys name. A key is never woken
// for its own object, and has no dependencies without it.
type Primary struct {
	Cluster *hooks.Identity
	Kind    schema.GroupKind
	// Topic is nil if the manager's cache is not Vane's.
	Topic change.Topic
}

// Tracker stands in for the reconciler of one controller, and is one of its sources.
type Tracker[K comparable] struct {
	reconciler reconcile.TypedReconciler[K]
	primary    *Primary // nil unless K is reconcile.Request

	mu        sync.Mutex
	ctx       context.Context // nil until Start
	queue     *link.Queue[K]
	graph     graph[K]
	followers map[change.Topic]*follower[K]
	own       *follower[K] // of the primary's topic, from the first tracked read on
	warned    map[schema.GroupKind]bool
}

// New returns a tracker of the reconciler's reads. primary may be nil.
func New[K comparable](reconciler reconcile.TypedReconciler[K], primary *Primary) *Tracker[K] {
	return &Tracker[K]{
		reconciler: reconciler, primary: primary,
		followers: map[change.Topic]*follower[K]{}, warned: map[schema.GroupKind]bool{},
	}
}

// String names the source in logs.
func (t *Tracker[K]) String() string { return "tracked reads" }

// Describe implements [run.Describer].
func (t *Tracker[K]) Describe() schedule.Source { return schedule.Source{Name: "TrackReads"} }

// Start wakes keys in a controller's queue until ctx ends.
func (t *Tracker[K]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[K]) error {
	own, ok := queue.(*link.Queue[K])
	if !ok {
		return errors.New("reads can be tracked only for a controller")
	}
	t.mu.Lock()
	t.ctx, t.queue = ctx, own
	t.mu.Unlock()
	own.Go(func() { t.upkeep(ctx) })
	return nil
}

// Reconcile calls the reconciler, and tracks its reads if a worker is the caller.
func (t *Tracker[K]) Reconcile(ctx context.Context, key K) (reconcile.Result, error) {
	record := hooks.RunFrom(ctx)
	if !record.Running() || record.Tracker() != nil {
		return t.reconciler.Reconcile(ctx, key)
	}
	t.mu.Lock()
	r := t.graph.begin(key)
	p := &pass[K]{tracker: t, ctx: ctx, reader: r, number: r.runs, over: t.ctx == nil}
	t.mu.Unlock()
	record.TrackWith(p)

	succeeded := false // also after a panic
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		p.over = true
		t.graph.finish(r, p.number, succeeded)
		t.forgetIfGone(r)
	}()
	result, err := t.reconciler.Reconcile(ctx, key)
	succeeded = err == nil
	return result, err
}

// objectOf returns the object that a key names. There must be a primary.
func objectOf[K comparable](key K) types.NamespacedName {
	return any(key).(reconcile.Request).NamespacedName
}

// keyOf returns the key that names an object. There must be a primary.
func keyOf[K comparable](object types.NamespacedName) K {
	return any(reconcile.Request{NamespacedName: object}).(K)
}

func (t *Tracker[K]) isPrimary(r hooks.Read) bool {
	return t.primary != nil && t.primary.Kind == r.Kind.GroupKind() && t.primary.Cluster.Compare(r.Cluster) == hooks.Same
}

// forgetIfGone is called with mu held. A running key is left to the end of its run.
func (t *Tracker[K]) forgetIfGone(r *reader[K]) {
	if t.own == nil || r == nil || r.running > 0 || len(r.links) == 0 {
		return
	}
	if feed := t.own.feed; feed != nil && !feed.Stopped() && !feed.Has(objectOf(r.key)) {
		t.graph.forget(r)
	}
}

// sweep forgets the keys whose objects went without an event, as those of a
// namespace do when it leaves the cache.
func (t *Tracker[K]) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range slices.Collect(t.graph.readers.Values()) {
		t.forgetIfGone(r)
	}
}

// Retain forgets what the keys have read that are neither running nor accepted by keep.
func (t *Tracker[K]) Retain(keep func(K) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range slices.Collect(t.graph.readers.Values()) {
		if r.running == 0 && !keep(r.key) {
			t.graph.forget(r)
		}
	}
}

// pass is one reconcile.
type pass[K comparable] struct {
	tracker *Tracker[K]
	ctx     context.Context
	reader  *reader[K]
	number  uint64
	over    bool // guarded by the tracker's mu
}

func (p *pass[K]) Track(r hooks.Read, read func() error) error {
	t := p.tracker
	if p.isOwnObject(r) {
		return read()
	}
	f, synced := p.note(r)
	err := read()
	if f != nil && err != nil && (meta.IsNoMatchError(err) || !synced && !apierrors.IsNotFound(err)) {
		t.mu.Lock()
		defer t.mu.Unlock()
		f.stale = true
	}
	return err
}

// note adds the read to the key's dependencies. It returns the follower of the kind,
// if there is anything to follow, and whether that is past its initial list.
func (p *pass[K]) note(r hooks.Read) (f *follower[K], synced bool) {
	t := p.tracker
	var s selection
	if r.Key.Name == "" {
		var ok bool
		if s, ok = newSelection(r.Key.Namespace, r.Labels, r.Fields); !ok {
			return nil, false
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.over {
		return nil, false
	}
	if t.own == nil && t.primary != nil && t.primary.Topic != nil {
		t.own = t.follower(t.primary.Topic, true)
	}
	if f = t.follower(r.Topic, t.isPrimary(r)); p.over {
		return nil, false
	}
	if r.Key.Name == "" {
		t.graph.depend(p.reader, f.index.selection(&s))
	} else {
		if f.feed != nil && !f.feed.Namespaced() {
			r.Key.Namespace = ""
		}
		t.graph.depend(p.reader, f.index.object(r.Key))
	}
	return f, f.feed != nil && f.feed.Synced()
}

func (p *pass[K]) isOwnObject(r hooks.Read) bool {
	return p.tracker.isPrimary(r) && r.Key == objectOf(p.reader.key)
}

func (p *pass[K]) Untracked(r hooks.Read) {
	if p.isOwnObject(r) {
		return
	}
	t, kind := p.tracker, r.Kind.GroupKind()
	t.mu.Lock()
	news := !p.over && !t.warned[kind]
	if news {
		t.warned[kind] = true
	}
	t.mu.Unlock()
	if news {
		log.FromContext(p.ctx).Info("Warning: TrackReads can't track a read that goes past the cache, so changes of what it returned wake no key. "+
			"Read the kind through the cached client, or watch it", "readKind", kind.String())
	}
}
