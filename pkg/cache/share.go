package cache

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/hooks"
)

// With ShardByNamespace, an informer is split until something needs the events of namespaces
// that this replica may not hold. Reads alone never do, since the server can answer them.

const watchedUnsharded = "a controller watches it whose keys are not divided by namespace"

// wholeNeed is how far a controller that isn't sharded is known to need a view.
type wholeNeed uint8

const (
	wholeHere       wholeNeed = iota + 1 // it came after the start, perhaps on the leader only
	wholeEverywhere                      // it is part of the set-up, which every replica runs
)

func (c *informerCache) KeepWhole(obj runtime.Object) {
	key, err := c.keyOf(obj)
	if err != nil || c.share == nil {
		return // the source reports the error
	}
	need := wholeEverywhere
	if c.hasStarted() {
		need = wholeHere
	}
	c.mu.Lock()
	c.whole[key] = max(c.whole[key], need)
	c.mu.Unlock()
	c.applyWhole(key)
}

// applyWhole makes the informer of a view whole, if both the view and the need are there. It
// may wait for an index function, so the caller must not hold mu.
func (c *informerCache) applyWhole(key viewKey) {
	c.mu.RLock()
	v, need := c.views[key], c.whole[key]
	c.mu.RUnlock()
	if v == nil || need == 0 {
		return
	}
	v.informer.KeepWhole(watchedUnsharded)
	if need == wholeEverywhere {
		v.informer.DeclareWhole()
	}
}

// applyShare completes the options of a read in a namespace, or in all for "". It makes
// the informer whole if the reader relies on events that the share may not bring.
func (v *view) applyShare(ctx context.Context, run *hooks.Run, key viewKey, namespace string, read *informer.ReadOptions) {
	share := v.cache.share
	if share == nil || ctx == nil {
		return
	}
	if !run.Running() || run.Worker == nil {
		read.Sharded = link.ShareOf(ctx) == share
		return
	}
	slot, sharded := run.Worker.Slot(share)
	read.Sharded, read.Tracked = sharded, key.children != "" || run.Tracker(nil) != nil
	// Any slot but the key's own may leave while the key stays.
	if read.Tracked && v.informer.Split() && (!sharded || namespace == "" || slots.OfNamespace(namespace) != slot) {
		v.informer.KeepWhole("the controller " + run.Worker.ControllerName() + " tracks a read of it beyond the namespace of a sharded key")
	}
}
