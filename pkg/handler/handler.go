// Package handler turns events into the keys that a controller reconciles.
//
// Three handlers cover most needs: [EnqueueRequestForObject] for the kind that a
// controller is about, [EnqueueRequestForOwner] for the objects that it creates,
// and [EnqueueRequestsFromMapFunc] for anything else that it depends on.
//
// The handlers of this package queue keys at [LowPriority] when an event comes
// from the initial list or a resync, so that real changes go first.
package handler

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/reconcile"
)

// EventHandler is a [TypedEventHandler] for any kind of object and the usual keys.
type EventHandler = TypedEventHandler[client.Object, reconcile.Request]

// TypedEventHandler adds keys to a queue in answer to events. Its methods hold up
// the source's later events, so they should be quick. They must not change the
// event's objects. One that panics gets the event again, with back-off.
type TypedEventHandler[object any, request comparable] interface {
	Create(context.Context, event.TypedCreateEvent[object], workqueue.TypedRateLimitingInterface[request])
	Update(context.Context, event.TypedUpdateEvent[object], workqueue.TypedRateLimitingInterface[request])
	Delete(context.Context, event.TypedDeleteEvent[object], workqueue.TypedRateLimitingInterface[request])
	Generic(context.Context, event.TypedGenericEvent[object], workqueue.TypedRateLimitingInterface[request])
}

// Funcs is a [TypedFuncs] for any kind of object and the usual keys.
type Funcs = TypedFuncs[client.Object, reconcile.Request]

// TypedFuncs is a handler made of functions. A nil one ignores its events.
type TypedFuncs[object any, request comparable] struct {
	CreateFunc  func(context.Context, event.TypedCreateEvent[object], workqueue.TypedRateLimitingInterface[request])
	UpdateFunc  func(context.Context, event.TypedUpdateEvent[object], workqueue.TypedRateLimitingInterface[request])
	DeleteFunc  func(context.Context, event.TypedDeleteEvent[object], workqueue.TypedRateLimitingInterface[request])
	GenericFunc func(context.Context, event.TypedGenericEvent[object], workqueue.TypedRateLimitingInterface[request])
}

// Create calls CreateFunc.
func (h TypedFuncs[object, request]) Create(ctx context.Context, e event.TypedCreateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	if h.CreateFunc != nil {
		h.CreateFunc(ctx, e, forFunc(q, e.Object, createPriority(e)))
	}
}

// Update calls UpdateFunc.
func (h TypedFuncs[object, request]) Update(ctx context.Context, e event.TypedUpdateEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	if h.UpdateFunc != nil {
		h.UpdateFunc(ctx, e, forFunc(q, e.ObjectNew, updatePriority(e)))
	}
}

// Delete calls DeleteFunc.
func (h TypedFuncs[object, request]) Delete(ctx context.Context, e event.TypedDeleteEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	if h.DeleteFunc != nil {
		h.DeleteFunc(ctx, e, q)
	}
}

// Generic calls GenericFunc.
func (h TypedFuncs[object, request]) Generic(ctx context.Context, e event.TypedGenericEvent[object], q workqueue.TypedRateLimitingInterface[request]) {
	if h.GenericFunc != nil {
		h.GenericFunc(ctx, e, q)
	}
}
