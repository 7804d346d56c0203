package fake

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	serializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/merge"
)

// A custom resource may have fields that its Go type lacks: its schema is the CRD's, which
// the fake doesn't know. The Go type of a built-in kind is its schema.

// conform returns doc, which is to replace live, as the server would keep it. Live may be nil.
// A write that names a field validation expects the fields that it adds to be checked, and
// for that the Go type has to serve.
func (c *fakeClient) conform(live, doc *document, fieldValidation string) (*document, error) {
	obj, err := toObject(c.scheme, doc)
	if err != nil {
		return nil, err
	}
	from, unknown := doc, unknownFields(c.scheme, doc)
	if fieldValidation != "" && len(unknown) > 0 {
		stored := unknownFields(c.scheme, live)
		added := slices.DeleteFunc(slices.Clone(unknown), func(field error) bool { return hasField(stored, field) })
		switch {
		case len(added) > 0 && fieldValidation == metav1.FieldValidationStrict:
			return nil, undecodable(doc, runtime.NewStrictDecodingError(added))
		case len(added) > 0:
			from, unknown = live, stored
		}
	}
	known, err := documentOf(obj, doc.GroupVersionKind())
	if err != nil || len(unknown) == 0 || isBuiltIn(doc.GroupVersionKind()) {
		return known, err
	}
	whole, err := withUnknownFields(c.scheme, known, from)
	if err != nil {
		return nil, err
	}
	if _, err := firstFit(c.converters, []*document{whole}); err != nil {
		return known, nil //nolint:nilerr // The test has given the schema, which lacks them too.
	}
	return whole, nil
}

// unknownFields names each field of doc that its Go type lacks. doc may be nil.
func unknownFields(scheme *runtime.Scheme, doc *document) []error {
	if doc == nil {
		return nil
	}
	obj := newObject(scheme, doc.GroupVersionKind())
	data, err := json.Marshal(contentFor(obj, doc))
	if err != nil || !isTyped(obj) {
		return nil
	}
	decoder := serializer.NewSerializerWithOptions(serializer.DefaultMetaFactory, scheme, scheme, serializer.SerializerOptions{Strict: true})
	_, _, err = decoder.Decode(data, new(doc.GroupVersionKind()), obj)
	if unknown, ok := runtime.AsStrictDecodingError(err); ok {
		return unknown.Errors()
	}
	return nil // toObject reports other faults
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// hasField takes the items of a list for one, since they move.
func hasField(fields []error, field error) bool {
	path := listIndex.ReplaceAllString(field.Error(), "")
	return slices.ContainsFunc(fields, func(other error) bool { return listIndex.ReplaceAllString(other.Error(), "") == path })
}

// withUnknownFields returns doc, which was encoded from its Go type, with the fields of from that this type lacks.
func withUnknownFields(scheme *runtime.Scheme, doc, from *document) (*document, error) {
	stored, err := json.Marshal(from.Object)
	if err != nil {
		return nil, err
	}
	edited, err := json.Marshal(doc.Object)
	if err != nil {
		return nil, err
	}
	source := merge.Source{Stored: stored, Type: reflect.TypeOf(newObject(scheme, doc.GroupVersionKind()))}
	restored, err := source.Restore(edited, true)
	if err != nil {
		return nil, err
	}
	whole := &document{}
	if err := utiljson.Unmarshal(restored, &whole.Object); err != nil {
		return nil, err
	}
	copyField(whole, doc, "metadata") // which is the same for all kinds
	return whole, nil
}
