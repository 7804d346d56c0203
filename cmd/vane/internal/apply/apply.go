// Package apply sends manifests to a cluster, for `vane dev --apply`.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/localcluster/manifest"
)

const (
	fieldManager   = "vane"
	establishLimit = time.Minute
)

var (
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
)

// Check returns an error for the first document that is not an object which
// All could send.
func Check(documents []manifest.Document) error {
	for _, d := range documents {
		switch {
		case d.GetKind() == "Kustomization":
			return fmt.Errorf("%s: a kustomization cannot be applied; save the output of `kustomize build` and apply that", d.Origin)
		case d.GetAPIVersion() == "" || d.GetKind() == "":
			return fmt.Errorf("%s: not a Kubernetes object: it needs apiVersion and kind", d.Origin)
		case d.GetName() == "" && d.GetGenerateName() == "":
			return fmt.Errorf("%s: the %s has no metadata.name", d.Origin, d.GetKind())
		}
	}
	return nil
}

// All sends the documents with server-side apply: CRDs first, then namespaces,
// then the rest in their order, and last what could refuse them. Objects that
// name no namespace go to "default". It calls applied with each stored object.
func All(ctx context.Context, config *rest.Config, documents []manifest.Document, applied func(*unstructured.Unstructured)) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	a := applier{client: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}
	for _, document := range slices.SortedStableFunc(slices.Values(documents), func(a, b manifest.Document) int { return stage(a) - stage(b) }) {
		stored, err := a.apply(ctx, document.DeepCopy())
		if err != nil {
			return fmt.Errorf("%s: apply %s %q: %w", document.Origin, document.GetKind(), document.GetName(), err)
		}
		applied(stored)
	}
	return nil
}

func stage(d manifest.Document) int {
	switch kind := d.GroupVersionKind().GroupKind(); {
	case kind == crdKind:
		return 0
	case kind == namespaceKind:
		return 1
	case kind.Group == "admissionregistration.k8s.io":
		return 3
	default:
		return 2
	}
}

type applier struct {
	client dynamic.Interface
	mapper meta.ResettableRESTMapper
}

func (a applier) apply(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	gvk := object.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	resource := a.client.Resource(mapping.Resource).Namespace(namespace)

	// It may have been saved from another cluster.
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	if object.GetName() == "" {
		return resource.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict})
	}
	stored, err := resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	if err == nil && gvk.GroupKind() == crdKind {
		err = a.waitUntilServed(ctx, stored)
	}
	return stored, err
}

func (a applier) waitUntilServed(ctx context.Context, stored *unstructured.Unstructured) error {
	crd, err := manifest.Decode[apiextensionsv1.CustomResourceDefinition](manifest.Document{Unstructured: *stored})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, establishLimit)
	defer cancel()
	for _, version := range crd.Spec.Versions {
		for version.Served {
			a.mapper.Reset()
			_, err := a.mapper.KindFor(schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural})
			if err == nil {
				break
			}
			if !backoff.Sleep(ctx, 50*time.Millisecond) {
				return fmt.Errorf("version %s is not served (%w): %w", version.Name, ctx.Err(), err)
			}
		}
	}
	return nil
}
