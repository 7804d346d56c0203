// Package predicate filters events before they reach a handler. A predicate has no
// effect on what the cache holds: cache.Options selects that.
//
// The ready-made predicates of this package read only metadata, so a source that
// uses no others needn't decode its objects.
package predicate

import (
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
)

// Predicate is a [TypedPredicate] for any kind of object.
type Predicate = TypedPredicate[client.Object]

// TypedPredicate decides which events matter. Each method returns true to let
// its event through, and must not change the event's objects.
type TypedPredicate[object any] interface {
	Create(event.TypedCreateEvent[object]) bool
	Delete(event.TypedDeleteEvent[object]) bool
	Update(event.TypedUpdateEvent[object]) bool
	Generic(event.TypedGenericEvent[object]) bool
}

// Funcs is a [TypedFuncs] for any kind of object.
type Funcs = TypedFuncs[client.Object]

// TypedFuncs is a predicate made of functions. A nil one lets its events through.
type TypedFuncs[object any] struct {
	CreateFunc  func(event.TypedCreateEvent[object]) bool
	DeleteFunc  func(event.TypedDeleteEvent[object]) bool
	UpdateFunc  func(event.TypedUpdateEvent[object]) bool
	GenericFunc func(event.TypedGenericEvent[object]) bool
}

// Create asks CreateFunc.
func (p TypedFuncs[object]) Create(e event.TypedCreateEvent[object]) bool {
	return p.CreateFunc == nil || p.CreateFunc(e)
}

// Delete asks DeleteFunc.
func (p TypedFuncs[object]) Delete(e event.TypedDeleteEvent[object]) bool {
	return p.DeleteFunc == nil || p.DeleteFunc(e)
}

// Update asks UpdateFunc.
func (p TypedFuncs[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return p.UpdateFunc == nil || p.UpdateFunc(e)
}

// Generic asks GenericFunc.
func (p TypedFuncs[object]) Generic(e event.TypedGenericEvent[object]) bool {
	return p.GenericFunc == nil || p.GenericFunc(e)
}

// NewPredicateFuncs is [NewTypedPredicateFuncs] for any kind of object.
func NewPredicateFuncs(filter func(object client.Object) bool) Funcs {
	return NewTypedPredicateFuncs(filter)
}

// NewTypedPredicateFuncs lets through the events whose object passes filter.
// Of an update, only the new object is tested.
func NewTypedPredicateFuncs[object any](filter func(object object) bool) TypedFuncs[object] {
	return TypedFuncs[object]{
		CreateFunc:  func(e event.TypedCreateEvent[object]) bool { return filter(e.Object) },
		DeleteFunc:  func(e event.TypedDeleteEvent[object]) bool { return filter(e.Object) },
		UpdateFunc:  func(e event.TypedUpdateEvent[object]) bool { return filter(e.ObjectNew) },
		GenericFunc: func(e event.TypedGenericEvent[object]) bool { return filter(e.Object) },
	}
}
