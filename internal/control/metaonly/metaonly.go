// Package metaonly recognizes the predicates and handlers of Vane that look at
// nothing but metadata, so that a source needn't decode objects for them.
//
// A marker method on an exported type would be no proof: a user's type that embeds
// it inherits the marker, and may override the rest. So exported types are known
// by where they were declared, and only unexported ones implement [Reader].
package metaonly

import (
	"reflect"
	"strings"
)

const (
	predicatePackage = "github.com/vane/vane/pkg/predicate"
	handlerPackage   = "github.com/vane/vane/pkg/handler"
)

// Answer is a bool that no package outside this module can name.
type Answer bool

// Reader is a predicate or handler that knows whether metadata is all it reads.
type Reader interface {
	ReadsOnlyMetadata() Answer
}

// Predicate reports whether p reads only metadata, and runs no code of the user's.
func Predicate[P any](p P) bool {
	if r, ok := any(p).(Reader); ok {
		return bool(r.ReadsOnlyMetadata())
	}
	// The fields of the exported predicates all hold functions of the user's.
	v := reflect.Indirect(reflect.ValueOf(p))
	return v.IsValid() && v.Type().PkgPath() == predicatePackage && v.IsZero()
}

// Handler reports whether h reads only metadata, and runs no code of the user's.
func Handler[H any](h H) bool {
	if r, ok := any(h).(Reader); ok {
		return bool(r.ReadsOnlyMetadata())
	}
	return ObjectHandler(h)
}

// OwnHandler reports whether h is of a type of package handler.
func OwnHandler[H any](h H) bool {
	v := reflect.Indirect(reflect.ValueOf(h))
	return v.IsValid() && v.Type().PkgPath() == handlerPackage
}

// ObjectHandler reports whether h is the handler that queues an object's own key.
func ObjectHandler[H any](h H) bool {
	return OwnHandler(h) && strings.HasPrefix(reflect.Indirect(reflect.ValueOf(h)).Type().Name(), "TypedEnqueueRequestForObject[")
}
