package komega

import (
	"fmt"
	"slices"
	"strings"
)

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
