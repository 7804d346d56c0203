package cache

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

// A standby fills the caches of its controllers' sources. It can't see a source that
// is wrapped, or whose controller is, so each source also leaves a note here when it is
// made. Such a source may never be started: its informer holds up no wait for the cache,
// and is dropped some time after the election unless it has been used.

func (c *informerCache) Expect(obj runtime.Object) (withdraw func()) {
	key, err := c.keyOf(obj)
	if err != nil || c.hasStarted() {
		return func() {}
	}
	c.countExpected(key, 1)
	return sync.OnceFunc(func() { c.countExpected(key, -1) })
}

func (c *informerCache) countExpected(key viewKey, by int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expected[key] += by; c.expected[key] == 0 {
		delete(c.expected, key)
	}
}

func (c *informerCache) expectedKeys() []viewKey {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.expected))
}

func (c *informerCache) Expects() bool { return len(c.expectedKeys()) > 0 }

func (c *informerCache) Prefill() (done bool) {
	done = true
	for _, key := range c.expectedKeys() {
		// The source reports a failure, if it is ever started.
		if _, err := c.addView(key, true); err != nil {
			done = false
		}
	}
	return done
}

func (c *informerCache) DropPrefilled() {
	c.removeViews(func(_ viewKey, v *view) bool { return v.informer.unused.Load() })
}
