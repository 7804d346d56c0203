// Package event defines what a source passes through predicates to a handler.
//
// The objects in an event are shared with its other receivers. Copy one before
// changing it.
package event

import "github.com/vane/vane/pkg/client"

type (
	// CreateEvent is a [TypedCreateEvent] for any kind of object.
	CreateEvent = TypedCreateEvent[client.Object]
	// UpdateEvent is a [TypedUpdateEvent] for any kind of object.
	UpdateEvent = TypedUpdateEvent[client.Object]
	// DeleteEvent is a [TypedDeleteEvent] for any kind of object.
	DeleteEvent = TypedDeleteEvent[client.Object]
	// GenericEvent is a [TypedGenericEvent] for any kind of object.
	GenericEvent = TypedGenericEvent[client.Object]
)

// TypedCreateEvent says that an object has entered the cache.
type TypedCreateEvent[object any] struct {
	Object object

	// IsInInitialList says that the object was there before the watch began.
	IsInInitialList bool
}

// TypedUpdateEvent says that an object has changed. On a resync, both versions are equal.
type TypedUpdateEvent[object any] struct {
	ObjectOld object
	ObjectNew object
}

// TypedDeleteEvent says that an object was deleted, or no longer matches the cache's selector.
type TypedDeleteEvent[object any] struct {
	Object object

	// DeleteStateUnknown says that the watch missed the deletion. Object is then
	// the last version that was seen, and may not be the last that there was.
	DeleteStateUnknown bool
}

// TypedGenericEvent asks for attention to an object for a reason outside the
// cluster, such as a timer or a call from another system.
type TypedGenericEvent[object any] struct {
	Object object
}
