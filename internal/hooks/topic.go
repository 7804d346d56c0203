package hooks

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
)

// Topic is one kind of one cache, as one Go type reads it. Topics are comparable.
type Topic interface {
	Kind() schema.GroupVersionKind
	// Gone reports whether its cluster has left a fleet. A read that is made again goes elsewhere, or fails.
	Gone() bool
	// Follow passes h a create for each cached object and then each change, without
	// resyncs. It starts the informer only if a read would, and doesn't wait for it.
	Follow(h Follower) (Feed, error)
}

// Follower is a Handler that must hear of all that reads have shown.
type Follower = informer.Follower

// Feed is the registration of a handler for a topic. None of its methods waits.
type Feed interface {
	Namespaced() bool
	// Synced reports whether the handler has had the whole initial list.
	Synced() bool
	// Absent reports whether the server has lately denied that it serves the kind.
	Absent() bool
	// Stopped reports whether the informer was removed, so that no event will come.
	Stopped() bool
	// Has reports whether the object is in the cache.
	Has(key types.NamespacedName) bool
	// IndexValues returns the values of a field index for an object of an event.
	// It fails where a List by that index would report the object as undecodable.
	IndexValues(field string, obj change.Object) ([]string, error)
	// Close ends the registration.
	Close()
}
