package children

import (
	"hash/maphash"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/client"
)

// settled remembers that one version of a child needs no write for one wish, which spares most runs the comparison.
// A UID chooses a slot, which has a hash of the rest. Children that share a slot are only compared more often.
//
// Only a real server's UID and resourceVersion stand for one content, so it holds only what a cache could show.
var (
	settled     [1 << 17]atomic.Uint64
	settledSeed = maphash.MakeSeed()
)

func slotOf(uid types.UID) *atomic.Uint64 {
	return &settled[maphash.Comparable(settledSeed, uid)%uint64(len(settled))]
}

func (c *child) stateOf(stored client.Object) uint64 {
	type state struct {
		uid                  types.UID
		version, fingerprint string
		record               record
	}
	return maphash.Comparable(settledSeed, state{stored.GetUID(), stored.GetResourceVersion(), c.fingerprint, c.record})
}

func (c *child) canSettle(stored client.Object) bool {
	return c.cached && c.fingerprint != "" && stored != nil && stored.GetUID() != "" && stored.GetResourceVersion() != ""
}

func (c *child) isSettled(live client.Object) bool {
	return c.canSettle(live) && slotOf(live.GetUID()).Load() == c.stateOf(live)
}

func (c *child) noteSettled(stored client.Object) {
	if c.canSettle(stored) {
		slotOf(stored.GetUID()).Store(c.stateOf(stored))
	}
}
