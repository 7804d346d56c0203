package cache

import (
	"fmt"
	"maps"

	toolscache "k8s.io/client-go/tools/cache"

	"k8s.io/apimachinery/pkg/runtime"
)

// AllowAbsence serves builder.Optional. From now on obj's Go type can be indexed while
// the server lacks its kind, and its informer waits quietly for the kind's return.
func (c *informerCache) AllowAbsence(obj runtime.Object) {
	key, err := c.keyOf(obj)
	if err != nil {
		return // the source reports that
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.optional[key] = true
	if v := c.views[key]; v != nil {
		v.informer.AllowAbsence()
	}
}

// isDeclared reports whether a view is wanted, although it may have no informer yet.
func (c *informerCache) isDeclared(key viewKey) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.optional[key] || c.postponed[key] != nil
}

func (c *informerCache) isOptional(key viewKey) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.optional[key]
}

// postponeIndexes keeps indexes for a view that can't be made without the server, or
// whose kind the server has just denied. The view gets them before anyone can read it.
func (c *informerCache) postponeIndexes(key viewKey, indexers toolscache.Indexers) error {
	c.mu.Lock()
	if v := c.views[key]; v != nil {
		c.mu.Unlock()
		return v.AddIndexers(indexers) // the kind has come meanwhile
	}
	defer c.mu.Unlock()
	for name := range indexers {
		if c.postponed[key][name] != nil {
			return fmt.Errorf("indexer conflict: %s already has an index named %q", key.kind.Kind, name)
		}
	}
	maps.Copy(indexers, c.postponed[key])
	c.postponed[key] = indexers
	return nil
}
