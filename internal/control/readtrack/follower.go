package readtrack

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
)

const (
	repairPeriod = 2 * time.Second
	sweepPeriod  = time.Minute
)

// follower turns the changes of one topic into wakes.
type follower[K comparable] struct {
	tracker *Tracker[K]
	topic   hooks.Topic
	primary bool // its objects are those that the keys name
	first   sync.Once

	// The rest is guarded by the tracker's mu.
	tried bool       // the first attempt to follow is over
	feed  hooks.Feed // nil while the topic can't be followed
	index index[K]
	// stale says that keys may have missed something that no event will tell them.
	// They are all woken once the kind can be read.
	stale bool
	// skipped are objects that may read otherwise than keys have seen, with no event to say so.
	skipped []types.NamespacedName
}

// follower returns the follower of a topic, which has tried to follow it. The caller
// holds mu, which is released for that attempt: it may ask the server for the kind.
func (t *Tracker[K]) follower(topic hooks.Topic, primary bool) *follower[K] {
	for {
		f := t.followers[topic]
		if f == nil {
			f = &follower[K]{tracker: t, topic: topic, primary: primary}
			t.followers[topic] = f
		}
		if f.tried {
			return f
		}
		t.mu.Unlock()
		f.first.Do(f.follow)
		t.mu.Lock() // and look again, since repair drops one that has failed
	}
}

// follow registers with the informer. The read that needs it reports why that fails.
func (f *follower[K]) follow() {
	t := f.tracker
	feed, err := f.topic.Follow(f)
	t.mu.Lock()
	stopped := t.ctx.Err() != nil
	f.tried = true
	if err != nil {
		f.stale = true
	} else if !stopped {
		f.feed = feed
	}
	t.mu.Unlock()
	if err == nil && stopped {
		feed.Close()
	}
}

// OnChange implements [change.Handler].
func (f *follower[K]) OnChange(e change.Event) {
	t, key := f.tracker, e.Latest().Key()
	t.mu.Lock()
	feed := f.feed
	if f == t.own && e.New == nil {
		t.forgetIfGone(t.graph.readers.Get(t.primary.KeyOf(key)))
	}
	// A read sees the first list, or fails and makes us stale. Later initial lists are
	// those of namespaces that join.
	if feed == nil || e.InitialList && !feed.Synced() {
		t.mu.Unlock()
		return
	}
	f.stale = f.stale || e.Gap
	var versions []attributes
	if f.index.selections.Len() > 0 {
		byLabel, byField := f.index.labelUses > 0, slices.Collect(maps.Keys(f.index.fieldUses))
		// A List may have held a version that the merge has dropped.
		f.stale = f.stale || e.Merged && (byLabel || len(byField) > 0)
		// Index functions are the user's code. A selection that is added meanwhile
		// is read after this change.
		t.mu.Unlock()
		versions = attributesOf(e, feed, byLabel, byField)
		t.mu.Lock()
	}
	woken := t.graph.dependents(nil, f.index.concerned(key, versions))
	t.mu.Unlock()

	for _, k := range woken {
		if !f.primary || t.primary.ObjectOf(k) != key {
			t.queue.Wake(k, schedule.Cause{Change: e})
		}
	}
}

// OnSkipped implements [hooks.Follower].
func (f *follower[K]) OnSkipped(keys []types.NamespacedName) {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	f.skipped = append(f.skipped, keys...)
}

// Needs implements [hooks.Follower].
func (f *follower[K]) Needs(key types.NamespacedName) bool {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	return f.index.objects.Get(key) != nil
}

// attributesOf decodes as much of the event's versions as the selections ask about.
func attributesOf(e change.Event, feed hooks.Feed, byLabel bool, byField []string) (versions []attributes) {
	for _, obj := range []change.Object{e.Old, e.New} {
		if obj == nil {
			continue
		}
		version := attributes{namespace: obj.Key().Namespace, name: obj.Key().Name}
		if byLabel {
			version.labels = labelsOf(obj)
		}
		if len(byField) > 0 {
			version.fields = make(map[string][]string, len(byField))
		}
		for _, field := range byField {
			values, err := feed.IndexValues(field, obj)
			if selectors.IsKeyField(field) {
				values = append(slices.Clip(values), selectors.KeyValue(field, obj.Key())) // the cache needs no index for it
			}
			version.fields[field], version.unindexed = values, version.unindexed || err != nil
		}
		versions = append(versions, version)
	}
	return versions
}

func labelsOf(obj change.Object) map[string]string {
	if stored, ok := obj.(change.Stored); ok {
		return stored.Labels()
	}
	if metadata, ok := obj.Metadata().(metav1.Object); ok {
		return metadata.GetLabels()
	}
	return nil
}

// maintain does what no event prompts, and ends the registrations when ctx ends.
func (t *Tracker[K]) maintain(ctx context.Context) {
	repair, sweep := time.NewTicker(repairPeriod), time.NewTicker(sweepPeriod)
	defer repair.Stop()
	defer sweep.Stop()
	for {
		select {
		case <-repair.C:
			for _, f := range t.currentFollowers() {
				f.repair()
			}
		case <-sweep.C:
			// Objects may go without an event, as those of a namespace do when it leaves the cache.
			t.retain(func(key K) bool { return !t.isGone(key) })
		case <-ctx.Done():
			for _, f := range t.currentFollowers() {
				f.close()
			}
			return
		}
	}
}

func (t *Tracker[K]) currentFollowers() []*follower[K] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.followers))
}

// repair follows a kind that was missing or whose informer was removed, for as long as
// keys depend on it, and wakes them when they can read it again. It also wakes those
// that no event will.
func (f *follower[K]) repair() {
	t := f.tracker
	if !f.primary && f.topic.Gone() {
		f.abandon()
		return
	}
	t.mu.Lock()
	if f.feed != nil && f.feed.Stopped() {
		f.feed, f.stale = nil, true
	}
	lost := f.tried && f.feed == nil
	needed := !f.index.empty() || f == t.own && t.graph.readers.Len() > 0
	if lost && !needed && f != t.own {
		// Its topic would keep a stopped cache, with all its objects, in memory.
		delete(t.followers, f.topic)
	}
	t.mu.Unlock()
	if lost && needed {
		f.follow()
	}

	var woken []K
	t.mu.Lock()
	if f.stale && f.feed != nil && f.feed.Synced() && !f.feed.Absent() {
		f.stale = false
		woken = t.graph.dependents(nil, f.index.all)
	} else if len(f.skipped) > 0 {
		woken = t.graph.dependents(nil, f.index.mayConcern(f.skipped))
	}
	f.skipped = nil
	t.mu.Unlock()
	for _, k := range woken {
		t.queue.Wake(k, schedule.Cause{})
	}
}

// abandon lets go of the topic, and wakes the keys that have read it.
func (f *follower[K]) abandon() {
	f.close()
	t := f.tracker
	t.mu.Lock()
	woken := t.graph.dependents(nil, f.index.all)
	for _, key := range woken {
		t.graph.prune(t.graph.readers.Get(key), func(l *edge[K]) bool { return l.dependency.index == &f.index })
	}
	delete(t.followers, f.topic)
	t.mu.Unlock()
	for _, key := range woken {
		t.queue.Wake(key, schedule.Cause{})
	}
}

func (f *follower[K]) close() {
	f.tracker.mu.Lock()
	feed := f.feed
	f.feed = nil
	f.tracker.mu.Unlock()
	if feed != nil {
		feed.Close()
	}
}
