package controller

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
)

// follow has the keys go by their namespaces. It is called before the sources start, and
// waits until the scope of the keys is known. The end of ctx is no error.
func (s *slotFilter[request]) follow(ctx context.Context, share *informer.Share) error {
	c := s.controller
	s.share, s.slotOf = share, namespaceSlotOf[request]()
	waiting, cancel := context.WithTimeout(ctx, c.options.CacheSyncTimeout)
	defer cancel()
	inNamespaces, err := c.scope()
	for attempt := 0; err != nil && backoff.Sleep(waiting, warmRetries.Delay(attempt)); attempt++ {
		if attempt == 0 {
			c.log.Error(err, "The sources can't start yet; will keep trying")
		}
		inNamespaces, err = c.scope()
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		return fmt.Errorf("timed out after %s (CacheSyncTimeout): %w", c.options.CacheSyncTimeout, err)
	case inNamespaces:
		s.sourcesShare = share
	default:
		c.log.Info("Every replica caches all namespaces of the kinds that this controller watches: its own kind is cluster-scoped, " +
			"or not served by the manager's cluster, so an event in any namespace may wake a key")
	}
	return nil
}

// namespaceSlotOf returns the function that gives the slot of a key's namespace. The type must have
// one. Where it is empty, the Name beside it counts, so that a Namespace is with the objects in it.
func namespaceSlotOf[request comparable]() func(request) slots.Slot {
	namespace, name := namespaceOf[request](), func(request) string { return "" }
	holder := reflect.TypeFor[request]()
	path := namespaceField(holder)
	path = path[:len(path)-1]
	for _, i := range path {
		holder = holder.Field(i).Type
	}
	if field, ok := holder.FieldByName("Name"); ok && field.Type.Kind() == reflect.String {
		name = stringAt[request](slices.Concat(path, field.Index))
	}
	return func(key request) slots.Slot {
		if in := namespace(key); in != "" {
			return slots.OfNamespace(in)
		}
		return slots.OfNamespace(name(key))
	}
}
