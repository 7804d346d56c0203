// Package embedded looks through wrappers. Operators wrap caches, clients and managers by
// embedding their interfaces, which hides every method beyond the interface's.
package embedded

import "reflect"

// Find returns v if it is a T, or else a T in the exported interfaces that v embeds.
func Find[T any](v any) (found T, ok bool) {
	if found, ok = v.(T); ok {
		return found, true
	}
	wrapper := reflect.Indirect(reflect.ValueOf(v))
	if wrapper.Kind() != reflect.Struct {
		return found, false
	}
	for field, value := range wrapper.Fields() {
		if field.Anonymous && field.IsExported() && value.Kind() == reflect.Interface {
			if found, ok = Find[T](value.Interface()); ok {
				break
			}
		}
	}
	return found, ok
}
