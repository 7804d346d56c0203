// Package nilable tests values of a type parameter for nil, which == cannot do.
package nilable

import "reflect"

// IsNil reports whether v is a nil interface or a nil pointer.
func IsNil[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
