// Package apiutil finds the kind of a Go object, and the resource that serves a kind.
// Its [NewDynamicRESTMapper] is the default mapper of clients, caches and managers.
package apiutil

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GVKForObject returns obj's kind. Unstructured and metadata-only objects must
// state it themselves, as must a Go type that scheme lists under several kinds.
// The error for a type that scheme lacks satisfies runtime.IsNotRegisteredError.
func GVKForObject(obj runtime.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if v := reflect.ValueOf(obj); obj == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return schema.GroupVersionKind{}, fmt.Errorf("the object is a nil %T: pass a pointer to a value", obj)
	}
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return statedKind(obj)
	}
	if scheme == nil {
		return schema.GroupVersionKind{}, fmt.Errorf("can't find the kind of %T without a scheme", obj)
	}
	kinds, _, err := scheme.ObjectKinds(obj)
	if err != nil {
		return schema.GroupVersionKind{}, err // IsNotRegisteredError doesn't unwrap
	}
	if len(kinds) == 1 {
		return kinds[0], nil
	}
	if stated := obj.GetObjectKind().GroupVersionKind(); slices.Contains(kinds, stated) {
		return stated, nil
	}
	return schema.GroupVersionKind{}, fmt.Errorf("the scheme lists %T under several kinds, %q: set the object's apiVersion and kind to one of them", obj, kinds)
}

func statedKind(obj runtime.Object) (schema.GroupVersionKind, error) {
	gvk := obj.GetObjectKind().GroupVersionKind()
	if gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	missing, part := runtime.NewMissingKindErr, "kind"
	if gvk.Kind != "" {
		missing, part = runtime.NewMissingVersionErr, "version"
	}
	return schema.GroupVersionKind{}, missing(fmt.Sprintf("unstructured object has no %s: call SetGroupVersionKind on the %T", part, obj))
}

// IsObjectNamespaced reports whether objects of obj's kind live in namespaces.
func IsObjectNamespaced(obj runtime.Object, scheme *runtime.Scheme, restmapper meta.RESTMapper) (bool, error) {
	gvk, err := GVKForObject(obj, scheme)
	if err != nil {
		return false, err
	}
	return IsGVKNamespaced(gvk, restmapper)
}

// IsGVKNamespaced reports whether objects of kind gvk live in namespaces.
func IsGVKNamespaced(gvk schema.GroupVersionKind, restmapper meta.RESTMapper) (bool, error) {
	var versions []string
	if gvk.Version != "" {
		versions = []string{gvk.Version}
	}
	mapping, err := restmapper.RESTMapping(gvk.GroupKind(), versions...)
	if err != nil {
		return false, fmt.Errorf("find the scope of %s: %w", gvk.GroupKind(), err)
	}
	if mapping.Scope == nil || mapping.Scope.Name() == "" {
		return false, fmt.Errorf("the REST mapper gives no scope for %s", gvk.GroupKind())
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}
