// Package source feeds a controller's queue: from the cluster with [Kind] or
// [Informer], from a Go channel with [Channel], or from anything with [Func].
//
// Sources also work by hand, with any queue that has client-go's interface. A source
// runs until the context given to its Start ends, and then leaves nothing behind.
//
// A predicate or handler that panics is logged and counted, and gets the event again
// with back-off. Later events of that object wait behind it; other objects go on.
//
// A source of your own may start one of these with its own queue, to filter or map the keys. A key
// keeps its event as its cause if it reaches the controller's queue before the handler returns.
// Otherwise it runs at once, even in its back-off, and that is logged once. The same goes for a key
// that can't be matched to an event, so give each inner source, and keys that come from no event, a
// Watch of their own.
package source

import (
	"context"
	"fmt"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/reconcile"
)

// Source is a [TypedSource] of the usual keys.
type Source = TypedSource[reconcile.Request]

// TypedSource adds keys to a queue.
type TypedSource[request comparable] interface {
	// Start begins adding keys, until the context ends. It must not block.
	Start(context.Context, workqueue.TypedRateLimitingInterface[request]) error
}

// SyncingSource is a [TypedSyncingSource] of the usual keys.
type SyncingSource = TypedSyncingSource[reconcile.Request]

// TypedSyncingSource is a source for which a controller's workers wait.
type TypedSyncingSource[request comparable] interface {
	TypedSource[request]

	// WaitForSync returns nil once the source has delivered all that existed when it
	// started. If ctx ends first, the error says what the source was waiting for.
	WaitForSync(ctx context.Context) error
}

// Func is a [TypedFunc] of the usual keys.
type Func = TypedFunc[reconcile.Request]

// TypedFunc is a source made of its Start function.
type TypedFunc[request comparable] func(context.Context, workqueue.TypedRateLimitingInterface[request]) error

// Start calls f.
func (f TypedFunc[request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[request]) error {
	return f(ctx, queue)
}

// String names the source in logs.
func (f TypedFunc[request]) String() string {
	return fmt.Sprintf("func source: %p", f)
}
