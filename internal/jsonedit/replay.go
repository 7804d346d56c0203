// Package jsonedit carries an edit that was made to a Go value over to the JSON
// document from which the value was decoded.
//
// Encoding the value again would not do. A Go type drops the fields that it lacks,
// adds the structs that the document left out, and respells values such as quantities.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
)

// The nodes of a decoded document. The others are string, json.Number, bool and nil.
type (
	object = map[string]any
	list   = []any
)

// Replay returns original with the changes that turn before into after, which are the
// encodings of the Go value on either side of the edit.
func Replay(original, before, after []byte) ([]byte, error) {
	if bytes.Equal(before, after) {
		return original, nil
	}
	docs, err := decode(original, before, after)
	if err != nil {
		return nil, err
	}
	return json.Marshal(replay(docs[0], docs[1], docs[2]))
}

// replay handles a node that the edit changed. It may change and return original,
// which is nil where the document has nothing.
func replay(original, before, after any) any {
	switch after := after.(type) {
	case object:
		before, _ := before.(object)
		if original, ok := original.(object); ok {
			return replayObject(original, before, after)
		}
		return create(before, after)
	case list:
		before, _ := before.(list)
		if original, ok := original.(list); ok && len(original) == len(before) {
			return replayList(original, before, after)
		}
	}
	return after
}

func replayObject(original, before, after object) object {
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(original, key)
		}
	}
	for key, value := range after {
		if old, existed := before[key]; !existed || !reflect.DeepEqual(old, value) {
			original[key] = replay(original[key], old, value)
		}
	}
	return original
}

func replayList(original, before, after list) list {
	result := make(list, len(after))
	for i, source := range match(before, after) {
		switch {
		case source == unmatched:
			result[i] = after[i]
		case reflect.DeepEqual(before[source], after[i]):
			result[i] = original[source]
		default:
			result[i] = replay(original[source], before[source], after[i])
		}
	}
	return result
}

// create writes an object that the edit needs and the document lacks. Untouched fields
// that the Go type always writes come along, since a schema made from it requires
// them, but not the nulls and empty structs that it merely can't omit.
func create(before, after object) object {
	result := object{}
	for key, value := range after {
		old, existed := before[key]
		if existed && isHollow(value) && reflect.DeepEqual(old, value) {
			continue
		}
		if child, ok := value.(object); ok {
			old, _ := old.(object)
			value = create(old, child)
		}
		result[key] = value
	}
	return result
}

// isHollow reports whether value is null, or an object that holds only hollow values.
func isHollow(value any) bool {
	fields, ok := value.(object)
	if !ok {
		return value == nil
	}
	for _, field := range fields {
		if !isHollow(field) {
			return false
		}
	}
	return true
}

// Prune returns document without the fields that shape lacks, at any depth.
func Prune(document, shape []byte) ([]byte, error) {
	docs, err := decode(document, shape)
	if err != nil {
		return nil, err
	}
	prune(docs[0], docs[1])
	return json.Marshal(docs[0])
}

func prune(document, shape any) {
	switch shape := shape.(type) {
	case object:
		fields, _ := document.(object)
		for key, value := range fields {
			if known, ok := shape[key]; ok {
				prune(value, known)
			} else {
				delete(fields, key)
			}
		}
	case list:
		items, _ := document.(list)
		for i := range min(len(items), len(shape)) {
			prune(items[i], shape[i])
		}
	}
}

// decode keeps numbers as text, so that no digit of a large integer is lost.
func decode(documents ...[]byte) ([]any, error) {
	trees := make([]any, len(documents))
	for i, document := range documents {
		decoder := json.NewDecoder(bytes.NewReader(document))
		decoder.UseNumber()
		if err := decoder.Decode(&trees[i]); err != nil {
			return nil, fmt.Errorf("reading JSON: %w", err)
		}
	}
	return trees, nil
}
