package komega

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	gocmp "github.com/google/go-cmp/cmp"
)

// differ walks two values side by side. It goes on where one side is missing,
// so that a path selects the same leaves whether or not their parents exist.
type differ struct {
	ignore, match []pattern
	found         []string
}

func (d *differ) compare(at location, want, got reflect.Value) {
	if at.within(d.ignore) {
		return
	}
	want, got = present(want), present(got)
	wantParts, gotParts := parts(want), parts(got)
	sameType := !want.IsValid() || !got.IsValid() || want.Type() == got.Type()
	if sameType && len(wantParts)+len(gotParts) > 0 {
		steps := slices.AppendSeq(slices.Collect(maps.Keys(wantParts)), maps.Keys(gotParts))
		slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.goName, b.goName) })
		for _, s := range slices.Compact(steps) {
			d.compare(append(at, s), wantParts[s], gotParts[s])
		}
		return
	}
	if len(d.match) > 0 && !at.within(d.match) {
		return
	}
	everything := gocmp.Exporter(func(reflect.Type) bool { return true })
	if a, b := leaf(want), leaf(got); !gocmp.Equal(a, b, everything) {
		d.found = append(d.found, fmt.Sprintf("%s: want %s, got %s", at, show(a), show(b)))
	}
}

// present follows pointers and interfaces, and returns the zero Value for nil.
func present(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return present(v.Elem())
	case reflect.Map, reflect.Slice:
		if v.IsNil() {
			return reflect.Value{}
		}
	}
	return v
}

// parts returns what is inside v. Times, quantities and other structs with
// hidden fields have no parts, and are compared whole.
func parts(v reflect.Value) map[step]reflect.Value {
	inside := map[step]reflect.Value{}
	switch v.Kind() {
	case reflect.Map:
		for key, value := range v.Seq2() {
			name := fmt.Sprint(key)
			inside[step{name, name}] = value
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		for i := range v.Len() {
			inside[step{strconv.Itoa(i), strconv.Itoa(i)}] = v.Index(i)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() {
				return nil
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" && !field.Anonymous {
				name = field.Name
			}
			inside[step{field.Name, name}] = value
		}
	}
	return inside
}

func leaf(v reflect.Value) any {
	if !v.IsValid() {
		return nil
	}
	return v.Interface()
}

func show(value any) string {
	if text, err := json.Marshal(value); err == nil {
		return string(text)
	}
	return fmt.Sprint(value)
}

// A pattern is a parsed path: field names, map keys and indexes, from the top.
type pattern []string

func parsePaths(paths []string) ([]pattern, error) {
	patterns := make([]pattern, len(paths))
	for i, path := range paths {
		var err error
		if patterns[i], err = parsePath(path); err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func parsePath(path string) (pattern, error) {
	var parts pattern
	for rest := path; rest != ""; rest = strings.TrimPrefix(rest, ".") {
		var part string
		if inner, bracketed := strings.CutPrefix(rest, "["); bracketed {
			var closed bool
			if part, rest, closed = strings.Cut(inner, "]"); !closed {
				return nil, fmt.Errorf("path %q has a [ without a ]", path)
			}
		} else if end := strings.IndexAny(rest, ".["); end >= 0 {
			part, rest = rest[:end], rest[end:]
		} else {
			part, rest = rest, ""
		}
		if part != "" {
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("path %q names no field", path)
	}
	return parts, nil
}

// A step leads from a value to one inside it. An inlined struct has no JSON name.
type step struct{ goName, jsonName string }

// A location is the way from the top of an object to one value.
type location []step

// within reports whether the location is at or below one of the patterns.
func (l location) within(patterns []pattern) bool {
	return slices.ContainsFunc(patterns, func(rest pattern) bool {
		for _, s := range l {
			switch {
			case len(rest) == 0:
				return true
			case rest[0] == s.goName || rest[0] == s.jsonName:
				rest = rest[1:]
			case s.jsonName != "":
				return false
			}
		}
		return len(rest) == 0
	})
}

func (l location) String() string {
	var b strings.Builder
	for _, s := range l {
		switch {
		case s.jsonName == "":
		case strings.ContainsAny(s.jsonName, "./[") || strings.Trim(s.jsonName, "0123456789") == "":
			b.WriteString("[" + s.jsonName + "]")
		default:
			b.WriteString("." + s.jsonName)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}
