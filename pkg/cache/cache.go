// Package cache keeps a local, compact copy of Kubernetes objects, serves reads
// from it, and tells handlers of its changes.
//
// Objects are held as compressed bytes, and a read decodes them into the caller's
// object. The first read of a kind starts its list and watch, which all readers
// and handlers of that kind then share.
package cache

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/pkg/client"
)

// Cache reads objects from memory, and keeps them current by watching the server.
//
// A read shows every write that a client with this cache has finished, and never
// goes back to an older state. It may lag behind the writes of others, and nothing
// is ordered across kinds.
//
// A List gives what the server would for the cached objects, in the same order, and has no
// resourceVersion. It refuses an exact resourceVersion, a ShardSelector, and != on any field but
// the name and the namespace. A Get of a namespaced kind without a namespace is a NotFound that
// says so. A NotFound from a cache with selectors has the status cause "CacheSelector", since the
// object may exist outside them.
type Cache interface {
	client.Reader
	Informers
}

// NewCacheFunc makes a Cache. [New] is one.
type NewCacheFunc func(config *rest.Config, opts Options) (Cache, error)

// Informers manages the informer of each kind. It is safe for concurrent use.
type Informers interface {
	// GetInformer returns the informer for obj's kind, whose handlers get objects
	// of obj's Go type. On a started cache it waits until the informer has synced,
	// and fails at once if the server forbids the kind or doesn't know it.
	GetInformer(ctx context.Context, obj client.Object, opts ...InformerGetOption) (Informer, error)

	// GetInformerForKind is GetInformer for the Go type that the scheme has for gvk.
	GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...InformerGetOption) (Informer, error)

	// RemoveInformer stops the informer for obj, and drops its handlers, indexes
	// and objects. A later read starts a new one.
	RemoveInformer(ctx context.Context, obj client.Object) error

	// Start runs the informers until ctx ends. It can be called once.
	Start(ctx context.Context) error

	// WaitForCacheSync waits until the cache has started and all its informers
	// have synced. It returns false if ctx ends or the cache stops first.
	WaitForCacheSync(ctx context.Context) bool

	client.FieldIndexer
}

// Informer reports the changes of one kind.
//
// A handler first gets an add for each object in the cache, and then each change
// in the server's order, one call at a time. A handler that is thousands of events
// behind gets the changes of each object merged. Handlers may share the objects
// that they get, and must not change them.
//
// Order holds within one watch, and so not between namespaces that are watched apart. Far behind, a
// handler may miss objects that came and went, but never the delete of one that it has heard of.
// An object that doesn't decode comes as a stand-in: its Go type with only the metadata, whose
// generateName and creationTimestamp or selfLink are spoiled so that the server refuses to store it.
//
// The informers of [New] are also client-go's SharedIndexInformer, with a read-only store. A lister
// on it doesn't wait for a list, or check a write whose outcome is unknown. It gets stand-ins too.
type Informer interface {
	// AddEventHandler registers a handler that resyncs at the cache's SyncPeriod.
	AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error)

	// AddEventHandlerWithResyncPeriod registers a handler with a period of its own.
	// Zero means no resync.
	AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, resyncPeriod time.Duration) (toolscache.ResourceEventHandlerRegistration, error)

	// AddEventHandlerWithOptions registers a handler with a period or logger of its own.
	AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error)

	// RemoveEventHandler ends a registration, without waiting for a call that is
	// under way. Removing one twice does no harm.
	RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error

	// AddIndexers adds indexes, before or after the start. A List selects on one by
	// using its name as a field.
	AddIndexers(indexers toolscache.Indexers) error

	// HasSynced reports whether the first list is in the cache.
	HasSynced() bool

	// HasSyncedChecker is HasSynced as a channel.
	HasSyncedChecker() toolscache.DoneChecker

	// IsStopped reports whether the informer was removed or its cache has stopped.
	IsStopped() bool
}

// InformerGetOptions are the settings of one GetInformer call.
type InformerGetOptions struct {
	// BlockUntilSynced, true if nil, makes the call wait for the first list.
	BlockUntilSynced *bool
}

// InformerGetOption is an option of GetInformer.
type InformerGetOption func(*InformerGetOptions)

// BlockUntilSynced says whether GetInformer waits for the first list.
func BlockUntilSynced(shouldBlock bool) InformerGetOption {
	return func(o *InformerGetOptions) { o.BlockUntilSynced = &shouldBlock }
}

// ErrCacheNotStarted is the error of a read before Start.
type ErrCacheNotStarted struct{}

func (*ErrCacheNotStarted) Error() string {
	return "the cache is not started, can not read objects: before the manager starts, read through its GetAPIReader"
}

// ErrResourceNotCached is the error, under ReaderFailOnMissingInformer, of a read of
// a kind that has no informer. Reads return a pointer to it.
type ErrResourceNotCached struct {
	GVK schema.GroupVersionKind
}

func (e ErrResourceNotCached) Error() string {
	return fmt.Sprintf("%s is not cached: watch it, or call GetInformer first", e.GVK)
}

// UndecodableError says that an object exists, but doesn't fit the Go type that reads
// it. Get returns a pointer to one. A List returns the other items, together with an
// error that wraps one for each of the first ten objects that it left out.
//
// Its fields are Kind, Key and Cause, which names the field of the object.
// A List by a field index reports it too, since the index can't tell whether it would match.
type UndecodableError = informer.UndecodableError
