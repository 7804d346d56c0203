package schedule

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
)

// Inbox is what a controller's queue offers sources beyond client-go's interface.
type Inbox[K comparable] interface {
	// Wake adds key, at low priority if the cause is Unchanged.
	Wake(key K, cause Cause)
	// Because returns a view of the queue in which whatever is added has that cause.
	Because(cause Cause) workqueue.TypedRateLimitingInterface[K]
	// Filtered says that the source's predicate at that index has rejected an event.
	Filtered(e change.Event, predicate int)
	// Scope returns a context that ends with ctx, or when the controller stops.
	Scope(ctx context.Context) context.Context
	// Go runs work, which must end with such a context, in a goroutine for which
	// the controller waits when it stops.
	Go(work func())
}
