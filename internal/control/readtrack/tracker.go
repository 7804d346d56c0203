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

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
)

// Primary is the kind whose objects a controller's keys name. A key is never woken
// for its own object, and has no dependencies without it.
type Primary[K comparable] struct {
	Cluster *hooks.Identity
	Kind    schema.GroupKind
	// Topic is nil if the manager's cache is not Vane's.
	Topic hooks.Topic
	// ObjectOf returns the object that a key names, and KeyOf the key that names an object.
	ObjectOf func(K) types.NamespacedName
	KeyOf    func(types.NamespacedName) K
}

// Controller is a controller of Vane's, as its builder sees it.
type Controller[K comparable] interface {
	// SetPrimary is called before the start. primary is called only if a read has to be tracked.
	SetPrimary(primary func() *Primary[K])
}

// Tracker hears of the reads of one controller's reconciles, and is one of its sources.
type Tracker[K comparable] struct {
	primary *Primary[K] // may be nil

	mu        sync.Mutex
	ctx       context.Context // nil until Start
	queue     *link.Queue[K]
	graph     graph[K]
	followers map[hooks.Topic]*follower[K]
	own       *follower[K] // of the primary's topic, from the first tracked read on
	warned    map[schema.GroupKind]bool
}

// New returns a tracker. primary may be nil.
func New[K comparable](primary *Primary[K]) *Tracker[K] {
	return &Tracker[K]{
		primary:   primary,
		followers: map[hooks.Topic]*follower[K]{}, warned: map[schema.GroupKind]bool{},
	}
}

// String names the source in logs.
func (t *Tracker[K]) String() string { return "tracked reads" }

// Describe implements [schedule.Describer].
func (t *Tracker[K]) Describe() schedule.Source {
	return schedule.Source{Name: "TrackReads", Tracks: true}
}

// Start wakes keys in a controller's queue until ctx ends.
func (t *Tracker[K]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[K]) error {
	own, ok := queue.(*link.Queue[K])
	if !ok {
		return errors.New("reads can be tracked only for a controller")
	}
	t.Attach(ctx, own)
	return nil
}

// Attach is Start for the controller itself.
func (t *Tracker[K]) Attach(ctx context.Context, queue *link.Queue[K]) {
	t.mu.Lock()
	t.ctx, t.queue = ctx, queue
	t.mu.Unlock()
	queue.OnKeysLost(t.retain)
	queue.Go(func() { t.maintain(ctx) })
}

// Run calls reconcile, and tracks the reads that it makes with ctx if that is a worker's.
func (t *Tracker[K]) Run(ctx context.Context, key K, reconcile func() error) error {
	run := hooks.RunFrom(ctx)
	if !run.Running() || run.Tracker(nil) != nil {
		return reconcile()
	}
	p := t.Begin(ctx, key)
	run.TrackWith(p)
	succeeded := false // also after a panic
	defer func() { p.End(succeeded) }()
	err := reconcile()
	succeeded = err == nil
	return err
}

// Begin starts a run of key, which the caller must end.
func (t *Tracker[K]) Begin(ctx context.Context, key K) *Pass[K] {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.graph.begin(key)
	return &Pass[K]{tracker: t, ctx: ctx, reader: r, number: r.runs, over: t.ctx == nil}
}

func (t *Tracker[K]) isPrimary(r hooks.Read) bool {
	return t.primary != nil && t.primary.Kind == r.Kind.GroupKind() && t.primary.Cluster.Compare(r.Cluster) == hooks.Same
}

// isGone reports whether the object that key names is known not to be cached. The caller holds mu.
func (t *Tracker[K]) isGone(key K) bool {
	return t.own != nil && t.own.feed != nil && !t.own.feed.Stopped() && !t.own.feed.Has(t.primary.ObjectOf(key))
}

// forgetIfGone is called with mu held. A running key is left to the end of its run.
func (t *Tracker[K]) forgetIfGone(r *reader[K]) {
	if r != nil && r.running == 0 && len(r.edges) > 0 && t.isGone(r.key) {
		t.graph.forget(r)
	}
}

// retain forgets what the keys have read that are neither running nor accepted by keep, which is called with mu held.
func (t *Tracker[K]) retain(keep func(K) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range slices.Collect(t.graph.readers.Values()) {
		if r.running == 0 && !keep(r.key) {
			t.graph.forget(r)
		}
	}
}

// Pass is one reconcile, as a [hooks.Tracker].
type Pass[K comparable] struct {
	tracker *Tracker[K]
	ctx     context.Context
	reader  *reader[K]
	number  uint64

	// These are guarded by the tracker's mu.
	over     bool
	lastList *keptSelection
}

// End makes what the run has read all that its key depends on or, if it has failed, adds it to that.
func (p *Pass[K]) End(succeeded bool) {
	t := p.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	p.over = true
	t.graph.finish(p.reader, p.number, succeeded)
	t.forgetIfGone(p.reader)
}

// Track implements [hooks.Tracker].
func (p *Pass[K]) Track(r hooks.Read, read func() error) error {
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
func (p *Pass[K]) note(r hooks.Read) (f *follower[K], synced bool) {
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
	if f.feed != nil && !f.feed.Namespaced() {
		r.Key.Namespace, s.namespace = "", ""
	}
	if r.Key.Name == "" {
		d := f.index.selection(&s, p.lastList)
		p.lastList = d.selection
		t.graph.depend(p.reader, d)
	} else {
		t.graph.depend(p.reader, f.index.object(r.Key))
	}
	return f, f.feed != nil && f.feed.Synced()
}

func (p *Pass[K]) isOwnObject(r hooks.Read) bool {
	return p.tracker.isPrimary(r) && r.Key == p.tracker.primary.ObjectOf(p.reader.key)
}

// Untracked implements [hooks.Tracker].
func (p *Pass[K]) Untracked(r hooks.Read) {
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
		logr.FromContextOrDiscard(p.ctx).Info("Warning: the controller can't track a read that goes past the cache, so changes of what it returned wake no key. "+
			"Read the kind from the cache or, if the live read is deliberate, make it with GetAPIReader(), which logs no warning", "readKind", kind.String())
	}
}
