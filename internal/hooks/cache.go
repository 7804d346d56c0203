package hooks

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
)

// Cache is a cache of Vane's, with no wrapper around it.
type Cache interface {
	Identity() *Identity
	// Started is closed when it takes reads.
	Started() <-chan struct{}
	// Stopped reports whether the context of its Start has ended.
	Stopped() bool
	// Clusters returns the clusters in which it has registered.
	Clusters() []*Cluster
	// Informers returns the informers that it has now.
	Informers() []*informer.Informer
	// Partitions returns the partitions that have started. Any other will begin with a consistent list.
	Partitions() []Partition
	// TopicOf returns what a read into obj would read from.
	TopicOf(obj runtime.Object) (Topic, error)

	// BeginWrite is called before a request is sent, and finish after the response.
	BeginWrite(Write) (finish func([]change.WriteResult))
	// MissedWrites makes reads show all that has been written to that kind. It waits
	// for the kind's index functions.
	MissedWrites(kind schema.GroupKind)

	// AllowAbsence lets the server lack obj's kind, without errors.
	AllowAbsence(obj runtime.Object)
	// KeepWhole has the informer of obj, now or once there is one, cache all namespaces for a controller
	// that isn't sharded. A call before the start is taken to be made on every replica.
	KeepWhole(obj runtime.Object)
	// WaitUntilSyncedOrFailed is WaitForCacheSync that gives up on informers which fail.
	WaitUntilSyncedOrFailed(ctx context.Context) (failing bool)

	// Expect notes, until the cache starts, that a source will want obj's kind.
	Expect(obj runtime.Object) (withdraw func())
	// Expects reports whether any such note stands.
	Expects() bool
	// Prefill starts the informers of those kinds, and reports whether it has started all.
	Prefill() (done bool)
	// DropPrefilled stops the informers that Prefill has started and nobody has used.
	DropPrefilled()
}

// Partition is the part of an informer that one list and watch keep filled, as a
// hand-over between replicas sees it.
type Partition interface {
	// Name is the same in every replica.
	Name() string
	// Written returns the version that another replica's partition must reach to show every
	// write that this cache was told of, or zero if it can't find that out before ctx ends.
	Written(ctx context.Context) uint64
	// Require makes reads show at least the given version or, given zero, the server's
	// present state. It doesn't block: a read that comes too early asks the server.
	Require(version uint64)
	// CatchUp does ahead of reads what Require has left for them, and waits for the watch
	// until listAt before it lists. After an error, reads still are never stale.
	CatchUp(ctx context.Context, listAt time.Time) error
	// LastChange returns a version at which the partition has the same objects as at the given one or,
	// given zero, as now, and which its watch is sure to reach. Failing that, it returns the given one.
	LastChange(ctx context.Context, version uint64) uint64
	// Reach is Require and CatchUp in one, but holds up no read meanwhile.
	Reach(ctx context.Context, version uint64, listAt time.Time) error
}
