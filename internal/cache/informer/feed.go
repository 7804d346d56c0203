package informer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
)

// feed is a listener as a change.Feed.
type feed struct {
	listener   *Listener
	namespaced bool
}

type changeHandler struct {
	toolscache.ResourceEventHandlerFuncs
	change.Follower
}

// Follow registers h without resyncs.
func (v *View) Follow(h change.Follower, namespaced bool) (change.Feed, error) {
	l, err := v.AddHandler(changeHandler{Follower: h}, toolscache.HandlerOptions{ResyncPeriod: new(time.Duration)})
	if err != nil {
		return nil, err
	}
	return &feed{l, namespaced}, nil
}

// reportSkipped tells the followers what a relist has passed over. The caller holds mu.
func (inf *Informer) reportSkipped(keys []types.NamespacedName) {
	for _, l := range inf.listeners {
		if h, ok := l.handler.(changeHandler); ok && len(keys) > 0 {
			h.OnSkipped(keys)
		}
	}
}

func (f *feed) Namespaced() bool { return f.namespaced }
func (f *feed) Synced() bool     { return f.listener.HasSynced() }
func (f *feed) Stopped() bool    { return f.listener.view.Stopped() }

func (f *feed) Absent() bool {
	return slices.ContainsFunc(f.listener.view.currentShards(), func(s *shard) bool { return s.absence() != nil })
}

func (f *feed) Has(key types.NamespacedName) bool {
	if !f.namespaced {
		key.Namespace = ""
	}
	s := f.listener.view.shardFor(key.Namespace)
	return s != nil && s.store.Get(key) != nil
}

// IndexValues returns no value for a field without an index, since no List can select by it.
func (f *feed) IndexValues(field string, obj change.Object) ([]string, error) {
	v := f.listener.view
	v.indexMu.RLock()
	index := v.indexes[field]
	v.indexMu.RUnlock()
	if index == nil {
		return nil, nil
	}
	whole, err := obj.Whole()
	if err != nil {
		return nil, err
	}
	return index.Values(whole)
}

func (f *feed) Close() {
	v := f.listener.view
	v.mu.Lock()
	defer v.mu.Unlock()
	v.removeListeners(func(l *Listener) bool { return l == f.listener })
}
