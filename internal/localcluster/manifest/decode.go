package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Decode fills a Go API type from the document. A number or a boolean where the
// type has a string is taken as it was written, since controller-runtime's
// envtest accepts those too.
func Decode[T any](d Document) (*T, error) {
	var object *T
	decode := func(value any) error {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		object = new(T)
		return json.Unmarshal(data, object)
	}
	if decode(d.Object) == nil {
		return object, nil
	}
	fitted, err := fit(d.Object, d.place, "", decode)
	if err != nil {
		return nil, err
	}
	if err := decode(fitted); err != nil {
		return nil, d.place.errorf("%w", err)
	}
	return object, nil
}

// fit returns a copy of value that decode accepts, or names the field that it
// refuses. The decoder's errors lack indexes and keys, so fit finds that field
// by offering the fields one at a time.
func fit(value any, p place, path string, decode func(any) error) (any, error) {
	err := decode(value)
	if err == nil {
		return value, nil
	}
	switch value := value.(type) {
	case map[string]any:
		if err = decode(map[string]any{}); err == nil {
			return fitFields(value, p, path, decode)
		}
	case []any:
		if err = decode([]any{}); err == nil {
			return fitItems(value, p, path, decode)
		}
	case bool, int64, float64:
		if wanted(err) == "a string" {
			return p.text(value), nil
		}
	}
	path = strings.TrimPrefix(path, ".")
	if want := wanted(err); want != "" {
		return nil, p.errorf("%s must be %s, found %s", path, want, p.describe(value))
	}
	return nil, p.errorf("%s: %w", path, err)
}

func fitFields(fields map[string]any, p place, path string, decode func(any) error) (map[string]any, error) {
	fitted, field := map[string]any{}, p.fields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value, err := fit(fields[name], field(name), path+"."+name, func(v any) error { return decode(map[string]any{name: v}) })
		if err != nil {
			return nil, err
		}
		fitted[name] = value
	}
	return fitted, nil
}

func fitItems(items []any, p place, path string, decode func(any) error) ([]any, error) {
	var fitted []any
	for i, item := range items {
		value, err := fit(item, p.item(i), fmt.Sprintf("%s[%d]", path, i), func(v any) error { return decode([]any{v}) })
		if err != nil {
			return nil, err
		}
		fitted = append(fitted, value)
	}
	return fitted, nil
}

// wanted names what the decoder expected, or is "" if err is not about a type.
func wanted(err error) string {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return ""
	}
	switch mismatch.Type.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	case reflect.Slice:
		if mismatch.Type.Elem().Kind() == reflect.Uint8 {
			return "a string in base64"
		}
		return "a list"
	default:
		return fmt.Sprintf("a number (%s)", mismatch.Type.Kind())
	}
}
