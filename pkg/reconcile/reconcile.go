// Package reconcile defines what a controller calls: a function from a key to a
// result, which moves the cluster towards the state that the key's object asks for.
//
// A reconciler is told which object to look at, never what happened to it. Many
// events may have been merged into one call, so it must work from current state.
package reconcile

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Request names the object to reconcile. The object may no longer exist.
type Request struct {
	types.NamespacedName
}

// Result says whether and when a key runs again without a new event.
type Result struct {
	// Requeue runs the key again after its back-off, as an error would.
	//
	// Deprecated: Use RequeueAfter.
	Requeue bool

	// RequeueAfter, if positive, runs the key again after that time at the latest. If it is
	// negative, as time.Until is for a time that has passed, the key runs again after its back-off.
	RequeueAfter time.Duration

	// Priority is the key's priority when it is queued again, after an error too.
	// Nil keeps the priority that it had. Queues without priorities can't honour it.
	Priority *int
}

// IsZero reports whether r is nil or asks for nothing.
func (r *Result) IsZero() bool {
	return r == nil || *r == Result{}
}

// Reconciler reconciles objects by namespace and name.
type Reconciler = TypedReconciler[Request]

// TypedReconciler reconciles keys of any comparable type. A controller never
// makes two calls for one key at the same time.
type TypedReconciler[request comparable] interface {
	// Reconcile brings one key up to date. An error, unless it is a [TerminalError],
	// runs the key again with growing back-off, whatever delay the Result asks for.
	Reconcile(context.Context, request) (Result, error)
}

// Func is a [Reconciler] made of a function.
type Func = TypedFunc[Request]

// TypedFunc is a [TypedReconciler] made of a function.
type TypedFunc[request comparable] func(context.Context, request) (Result, error)

// Reconcile calls f.
func (f TypedFunc[request]) Reconcile(ctx context.Context, req request) (Result, error) {
	return f(ctx, req)
}
