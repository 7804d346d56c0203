package predicate

import (
	"slices"

	"github.com/vane/vane/internal/control/metaonly"
	"github.com/vane/vane/pkg/event"
)

// And lets an event through if all the predicates do. It stops at the first that doesn't.
func And[object any](predicates ...TypedPredicate[object]) TypedPredicate[object] {
	return &search[object]{parts: slices.Clone(predicates), seek: false, found: false}
}

// Or lets an event through if any of the predicates does. It stops at the first that does.
func Or[object any](predicates ...TypedPredicate[object]) TypedPredicate[object] {
	return &search[object]{parts: slices.Clone(predicates), seek: true, found: true}
}

// Not lets through exactly the events that predicate drops.
func Not[object any](predicate TypedPredicate[object]) TypedPredicate[object] {
	return &search[object]{parts: []TypedPredicate[object]{predicate}, seek: true, found: false}
}

// search answers found if one of its parts answers seek, and the opposite if none does.
type search[object any] struct {
	parts       []TypedPredicate[object]
	seek, found bool
}

func (s *search[object]) answer(ask func(TypedPredicate[object]) bool) bool {
	for _, p := range s.parts {
		if ask(p) == s.seek {
			return s.found
		}
	}
	return !s.found
}

func (s *search[object]) Create(e event.TypedCreateEvent[object]) bool {
	return s.answer(func(p TypedPredicate[object]) bool { return p.Create(e) })
}

func (s *search[object]) Delete(e event.TypedDeleteEvent[object]) bool {
	return s.answer(func(p TypedPredicate[object]) bool { return p.Delete(e) })
}

func (s *search[object]) Update(e event.TypedUpdateEvent[object]) bool {
	return s.answer(func(p TypedPredicate[object]) bool { return p.Update(e) })
}

func (s *search[object]) Generic(e event.TypedGenericEvent[object]) bool {
	return s.answer(func(p TypedPredicate[object]) bool { return p.Generic(e) })
}

func (s *search[object]) ReadsOnlyMetadata() metaonly.Answer {
	for _, p := range s.parts {
		if !metaonly.Predicate(p) {
			return false
		}
	}
	return true
}
