package fake

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// A document is an object as JSON would carry it, with its kind set. The fake
// works on documents alone, so that typed, unstructured and metadata-only
// callers all take one path and share no memory with the store.
type document = unstructured.Unstructured

// transcode copies from into to by way of JSON.
func transcode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, to)
}

// toDocument converts an object or an apply configuration, as it stands.
func toDocument(obj any) (*document, error) {
	if u, ok := obj.(runtime.Unstructured); ok {
		obj = u.UnstructuredContent()
	}
	doc := &document{}
	if err := transcode(obj, &doc.Object); err != nil {
		return nil, fmt.Errorf("encoding %T: %w", obj, err)
	}
	return doc, nil
}

// documentOf converts obj and marks it as being of the given kind.
func documentOf(obj runtime.Object, gvk schema.GroupVersionKind) (*document, error) {
	doc, err := toDocument(obj)
	if err != nil {
		return nil, err
	}
	doc.SetGroupVersionKind(gvk)
	return doc, nil
}

// fill replaces the whole of target with doc. Like client-go's decoder, it
// leaves the kind of an ordinary Go type empty.
func fill(target any, doc *document) error {
	if u, ok := target.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(doc.DeepCopy().Object)
		return nil
	}
	value := reflect.ValueOf(target)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return fmt.Errorf("cannot decode into %T: it must be a pointer, and not nil", target)
	}
	value.Elem().SetZero()
	return transcode(contentFor(target, doc), target)
}

// contentFor returns what a decoder for target should see of doc.
func contentFor(target any, doc *document) map[string]any {
	if !isTyped(target) {
		return doc.Object
	}
	content := maps.Clone(doc.Object)
	delete(content, "apiVersion")
	delete(content, "kind")
	return content
}

// isTyped reports whether obj is an API object whose Go type tells its kind.
func isTyped(obj any) bool {
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return false
	case runtime.Object:
		return true
	default:
		return false
	}
}

// newObject returns an empty object of the scheme's type for gvk, or an
// unstructured one if there is none.
func newObject(scheme *runtime.Scheme, gvk schema.GroupVersionKind) runtime.Object {
	if obj, err := scheme.New(gvk); err == nil && isTyped(obj) {
		return obj
	}
	return &document{}
}

// toObject converts doc to the type that newObject chooses.
func toObject(scheme *runtime.Scheme, doc *document) (runtime.Object, error) {
	obj := newObject(scheme, doc.GroupVersionKind())
	if err := fill(obj, doc); err != nil {
		return nil, undecodable(doc, err)
	}
	return obj, nil
}

func undecodable(doc *document, cause error) error {
	return apierrors.NewBadRequest(fmt.Sprintf("%q is not a valid %s: %v", doc.GetName(), doc.GetKind(), cause))
}

// copyField makes the top-level field of to equal that of from, absence included.
func copyField(to, from *document, name string) {
	if value, ok := from.Object[name]; ok {
		to.Object[name] = runtime.DeepCopyJSONValue(value)
	} else {
		delete(to.Object, name)
	}
}
