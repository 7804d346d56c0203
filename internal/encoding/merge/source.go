// Package merge makes a write change what the program has changed, and nothing else.
//
// A Go value is not the stored object. Its type may lack fields, a cache's transform may have dropped
// some, and others may have written since it was read. A [Source] puts back what the value doesn't show,
// and a [Patch] leaves alone what others have added. Neither makes a request.
package merge

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/compare"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/jsonedit"
	"github.com/vane/vane/internal/encoding/raw"
)

// Source is what a Go value was read from.
type Source struct {
	// Stored is the object as the server has it, in JSON.
	Stored []byte
	// Shown is what a transform made of it for the program, in JSON, or nil without one.
	Shown []byte
	// Type is the value's: a pointer to a struct, which may be unstructured.
	Type reflect.Type
}

// Restore takes the encoding of the edited value, and returns the stored object with that edit.
//
// With fill, the zero fields that the type always writes count as set. A status needs that: a
// program that reports `ready: false` can't be told from one that never looked at the field.
func (s Source) Restore(edited []byte, fill bool) ([]byte, error) {
	if s.Shown != nil || s.Type.Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return s.restore(edited, fill)
	}
	// An edit mostly touches one of the metadata, the spec and the status. The others need no work.
	stored, untouched := maps.Collect(members(s.Stored)), map[string]bool{}
	for key, value := range members(edited) {
		untouched[key] = stored[key] != nil && sameValue(stored[key], value)
	}
	restored, err := s.restoreOnly(func(key string) bool { return !untouched[key] }, edited, fill)
	if err != nil {
		return nil, err
	}
	return join(keeping(edited, func(key string) bool { return untouched[key] }), restored), nil
}

// restoreOnly returns some members of the restored object, and decodes no others if the type allows.
func (s Source) restoreOnly(wanted func(key string) bool, edited []byte, fill bool) (restored []byte, err error) {
	part := Source{Stored: keeping(s.Stored, wanted), Shown: keeping(s.Shown, wanted), Type: s.Type}
	if compare.TryPartial(func() error {
		restored, err = part.carry(keeping(edited, wanted), fill)
		return err
	}) {
		return restored, nil
	}
	restored, err = s.restore(edited, fill)
	return keeping(restored, wanted), err
}

func (s Source) restore(edited []byte, fill bool) ([]byte, error) {
	restored, err := s.carry(edited, fill)
	if errors.Is(err, errOtherType) {
		return edited, nil // No value of this type was read from it, so this one is meant to replace it.
	}
	return restored, err
}

var errOtherType = errors.New("the stored object doesn't fit the type")

func (s Source) carry(edited []byte, fill bool) ([]byte, error) {
	// They are often half of the object. Those of the value count, and if it has none the server keeps its own.
	s.Stored = raw.Object{Data: s.Stored}.WithoutManagedFields().Data
	decoded, err := s.reencode(s.Stored)
	if err != nil {
		return nil, errOtherType
	}
	if s.Shown != nil {
		shown, err := s.reencode(s.Shown)
		if err != nil {
			return nil, err
		}
		// First the value that the program would have had without the transform.
		edited, err = jsonedit.Carry{Before: shown, After: edited, Type: schemaOf(s.Type), Transformed: true}.Into(decoded)
		if err != nil {
			return nil, err
		}
	}
	return jsonedit.Carry{Before: decoded, After: edited, Type: schemaOf(s.Type), Fill: fill}.Into(s.Stored)
}

// reencode returns a document as the type writes it, but so that the edit seems to set its kind, UID and
// version. The items of a list may lack the first, and the others must be those that the program has read.
func (s Source) reencode(document []byte) ([]byte, error) {
	obj := reflect.New(s.Type.Elem()).Interface().(runtime.Object)
	if u, ok := obj.(runtime.Unstructured); ok {
		var content map[string]any
		if err := decode.Unmarshal(raw.Object{Data: document}, &content); err != nil {
			return nil, err
		}
		u.SetUnstructuredContent(content)
	} else if err := decode.Unmarshal(raw.Object{Data: document}, obj); err != nil {
		return nil, err
	}
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	if named, ok := obj.(metav1.Object); ok {
		named.SetUID("?")
		named.SetResourceVersion("?")
	}
	return json.Marshal(obj)
}

// schemaOf returns the Go type that describes the fields of t's values. Of an unstructured
// object, only the metadata is known.
func schemaOf(t reflect.Type) reflect.Type {
	if t.Implements(reflect.TypeFor[runtime.Unstructured]()) {
		return reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	return t
}
