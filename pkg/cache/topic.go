package cache

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
)

// topic names a view, which need not exist, for a controller that tracks its reads.
type topic struct {
	cache *informerCache
	key   viewKey
}

func (c *informerCache) TopicOf(obj runtime.Object) (hooks.Topic, error) {
	key, err := c.keyOf(obj)
	return topic{c, key}, err
}

// describe returns a read of one object, or of a namespace, as a tracker hears of it.
func (c *informerCache) describe(kind viewKey, key types.NamespacedName) hooks.Read {
	return hooks.Read{Cluster: c.identity, Kind: kind.kind, Topic: topic{c, kind}, Key: key}
}

func (t topic) Kind() schema.GroupVersionKind { return t.key.kind }

func (t topic) Gone() bool { return t.cache.identity.InFleet && t.cache.Stopped() }

func (t topic) Follow(h hooks.Follower) (hooks.Feed, error) {
	v, err := t.cache.viewToRead(t.key)
	if err != nil {
		return nil, err
	}
	listener, err := v.view.Follow(h)
	if err != nil {
		return nil, err
	}
	return feed{v.view, listener, v.namespaced}, nil
}

// feed is a handler's registration as a hooks.Feed.
type feed struct {
	*informer.View
	listener   *informer.Listener
	namespaced bool
}

func (f feed) Namespaced() bool { return f.namespaced }
func (f feed) Synced() bool     { return f.listener.HasSynced() }
func (f feed) Close()           { f.listener.Remove() }

func (f feed) Has(key types.NamespacedName) bool {
	if !f.namespaced {
		key.Namespace = ""
	}
	return f.View.Has(key)
}
