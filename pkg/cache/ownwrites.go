package cache

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
)

var _ hooks.Cache = (*informerCache)(nil)

func (c *informerCache) BeginWrite(w hooks.Write) func([]change.WriteResult) {
	begun := map[*sharedInformer]informer.Write{}
	for _, inf := range c.informersOf(w.Kind.GroupKind()) {
		begun[inf] = inf.BeginWrite(w.Key)
	}
	return func(results []change.WriteResult) {
		// An informer that has started meanwhile may have listed before the write.
		for _, inf := range c.informersOf(w.Kind.GroupKind()) {
			for i := range results {
				inf.FinishWrite(begun[inf], &results[i])
			}
		}
	}
}

func (c *informerCache) MissedWrites(kind schema.GroupKind) {
	for _, inf := range c.informersOf(kind) {
		for _, p := range inf.Partitions() {
			p.Require(0)
		}
	}
}

// informersOf returns the running informers of a kind, in every version and form.
// One that has yet to start will list after the write, and one that has stopped would
// keep it for ever.
func (c *informerCache) informersOf(kind schema.GroupKind) (found []*sharedInformer) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.ctx == nil || c.ctx.Err() != nil {
		return nil
	}
	for key, inf := range c.informers {
		if key.kind.GroupKind() == kind && key != selectionKey {
			found = append(found, inf)
		}
	}
	return found
}
