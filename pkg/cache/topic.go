package cache

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/change"
	"github.com/vane/vane/pkg/client"
)

var _ change.Cache = (*informerCache)(nil)

// topic names a view, which need not exist, for a controller that tracks its reads.
type topic struct {
	cache *informerCache
	key   viewKey
}

func (c *informerCache) TopicOf(obj runtime.Object) (change.Topic, error) {
	key, err := c.keyOf(obj)
	if _, single := obj.(client.Object); err == nil && !single {
		key, _, err = itemsOf(key, obj)
	}
	return topic{c, key}, err
}

func (t topic) Kind() schema.GroupVersionKind { return t.key.kind }

func (t topic) Follow(h change.Handler) (change.Feed, error) {
	v, err := t.cache.viewToRead(t.key)
	if err != nil {
		return nil, err
	}
	return v.view.Follow(h, v.namespaced)
}
