// Package replica is where a controller meets the manager that runs it on one of several
// replicas. Its folders hold the protocols: election, sharding and hand-over.
package replica

import (
	"context"
	"sync/atomic"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/sharding"
)

// Host is a manager, with no wrapper around it. A controller is handed it in the manager's
// GetControllerOptions, or when it reaches the manager's Add as itself.
type Host interface {
	Cluster() *hooks.Cluster
	// Adopt calls add, which passes c to the Add of a wrapped manager. That may wrap c in
	// turn, or leave it out. If anything reaches the host, Adopt calls c.JoinHost.
	Adopt(c Controller, add func() error) error

	// Starting counts the controllers that have joined, and have yet to start their sources.
	Starting() *atomic.Int32
	// Elects reports whether there is a leader election.
	Elects() bool
	// OnEveryReplica has work run once the caches are ready, ahead of the election.
	OnEveryReplica(name string, work func(context.Context) error)
	// AddOpaqueSource tells of a source of the program's own, which may have others inside.
	// A standby then fills the caches of all unclaimed sources, unless any call had warm false.
	AddOpaqueSource(warm bool)
	// AddSharded has the replicas divide the keys of a controller. They do so by namespace if
	// the Cluster has a Share.
	AddSharded(controller string) (Shards, error)
}

// Shards is a [sharding.Group] as one controller sees it: its own, or a [CommonGroup].
type Shards interface {
	Open() slots.Set
	Enter(slots.Slot) (fence *hooks.Fence, exit func())
	// Serve is called once, when the controller's sources have synced.
	Serve(context.Context, sharding.Handler) error
}

// KeyScope reports whether the objects that a controller's keys name are namespaces, or are in
// them. After an error it may be asked again.
type KeyScope func() (inNamespaces bool, err error)

// Controller is a controller of Vane's.
type Controller interface {
	// Shard makes it one that runs on every replica. It is called before JoinHost.
	Shard(KeyScope)
	// JoinHost arranges for what the controller does ahead of its Start. Only the first
	// call counts. warmsUp says that the host will call Warmup, on it or on its wrapper.
	JoinHost(h Host, warmsUp bool) error
}

// Source is a controller's source that reads from a cache.
type Source interface {
	// Claim leaves it to the controller whether a standby fills the source's cache. It reports
	// whether that was left to the cache's Prefill until now.
	Claim() (expected bool)
	// Locate returns the cache of Vane's that answers the reads of its kind, or nil. The
	// first call is a [hooks.Probe].
	Locate() *hooks.Answer
	// Warm starts filling the cache, without waiting for it. It reports false while an
	// optional kind is absent.
	Warm(ctx context.Context) (done bool, err error)
}
