package controller

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/pkg/reconcile"
)

// tenantOf returns the function by which the keys of a type take turns, or nil if they have no namespace.
func tenantOf[request comparable]() func(request) keyqueue.Tenant {
	namespace := namespaceOf[request]()
	if namespace == nil {
		return nil
	}
	return func(key request) keyqueue.Tenant { return keyqueue.Tenant{Namespace: namespace(key)} }
}

// namespaceOf returns the function that reads a key's namespace, or nil if its type has none.
// That function doesn't allocate.
func namespaceOf[request comparable]() func(request) string {
	for _, usual := range []any{
		func(key reconcile.Request) string { return key.Namespace },
		func(key types.NamespacedName) string { return key.Namespace },
	} {
		if read, ok := usual.(func(request) string); ok {
			return read
		}
	}
	path := namespaceField(reflect.TypeFor[request]())
	if path == nil {
		return nil
	}
	return stringAt[request](path)
}

// stringAt returns the function that reads the field to which the indexes lead.
func stringAt[request comparable](path []int) func(request) string {
	return func(key request) string {
		field := reflect.ValueOf(&key).Elem()
		for _, i := range path {
			field = field.Field(i)
		}
		return field.String()
	}
}

// namespaceField returns the indexes that lead to a string field called Namespace, in t or in a struct
// that it embeds or holds, or nil. Of several it takes the least nested, and of those the first.
// It follows no pointer, since what is behind one may change while the key waits.
func namespaceField(t reflect.Type) (path []int) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if field.Name == "Namespace" && field.Type.Kind() == reflect.String {
			return field.Index
		}
		if rest := namespaceField(field.Type); rest != nil && (path == nil || 1+len(rest) < len(path)) {
			path = slices.Concat(field.Index, rest)
		}
	}
	return path
}
