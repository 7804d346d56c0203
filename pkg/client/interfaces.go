// Package client reads and writes Kubernetes objects.
//
// One [Client] serves every kind in three forms: Go types that are registered in
// a scheme, unstructured objects, and metav1.PartialObjectMetadata. It sends
// writes to the API server, and answers reads from a cache if it was given one.
//
// Calls take their options last:
//
//	err := c.List(ctx, &pods, client.InNamespace("shop"), client.MatchingLabels{"app": "web"})
package client

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Object is a pointer to anything that has a kind and object metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// ObjectList is a pointer to a list of objects, such as *corev1.PodList.
type ObjectList interface {
	metav1.ListInterface
	runtime.Object
}

// ObjectKey names an object of a known kind.
type ObjectKey = types.NamespacedName

// ObjectKeyFromObject returns obj's namespace and name.
func ObjectKeyFromObject(obj Object) ObjectKey {
	return ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Reader reads objects. A successful read replaces all that its target held.
// A Go type that is read from the server has no apiVersion and kind: ask GroupVersionKindFor.
type Reader interface {
	// Get reads the object named by key into obj.
	Get(ctx context.Context, key ObjectKey, obj Object, opts ...GetOption) error
	// List reads the objects that opts select into list.
	List(ctx context.Context, list ObjectList, opts ...ListOption) error
}

// Writer changes objects. Except for the two deletes, a successful call replaces
// obj with what the server stored.
//
// A manager's client, and any in a reconcile, changes only what the program has changed:
//   - An Update keeps the fields that the Go type lacks, the spelling of values such as "60m", and
//     the absence of zero fields. A status gets the zero fields that its type writes.
//   - What came through a cache's transform keeps what that dropped, and doesn't get what it added.
//   - A list's item keeps its unknown fields. Items are recognized by name, conditions by type, and
//     others by their content.
//   - An emptied map, spec or status loses the members that the program saw. Any other struct that
//     is cleared, and a map's entry, goes with all that is in it.
//   - A copy that has a UID changes only that object, or gets NotFound. An apply goes by name
//     unless it states a UID, and so does a copy whose metadata was taken from another object. A
//     [Preconditions] UID of the program's own still gives a Conflict.
//
// A patch of a list that others keep changing ends with a Conflict after 30 tries. The server can't
// check the UID when a custom resource's status is applied, so that apply requires a version
// instead. After four conflicts it goes without, right after a read has shown the UID.
//
// For this, the JSON of a custom resource from a response may stay in memory as long as the program
// keeps its resourceVersion. strings.Clone gives a version that holds nothing.
type Writer interface {
	// Apply performs a server-side apply, which needs a field owner.
	Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...ApplyOption) error
	// Create stores a new object.
	Create(ctx context.Context, obj Object, opts ...CreateOption) error
	// Delete asks for the removal of the object with obj's kind and key.
	Delete(ctx context.Context, obj Object, opts ...DeleteOption) error
	// Update replaces the stored object with obj.
	Update(ctx context.Context, obj Object, opts ...UpdateOption) error
	// Patch sends the change that patch derives from obj.
	Patch(ctx context.Context, obj Object, patch Patch, opts ...PatchOption) error
	// DeleteAllOf deletes the objects of obj's kind that all of opts select. A namespaced
	// kind needs [InNamespace]: of obj, only the kind counts.
	// For a cluster-scoped kind InNamespace narrows nothing, so a manager's client, and any in a
	// reconcile, refuses it without a selector.
	DeleteAllOf(ctx context.Context, obj Object, opts ...DeleteAllOfOption) error
}

// SubResourceReader reads one subresource, always from the API server.
type SubResourceReader interface {
	// Get reads obj's subresource into subResource.
	Get(ctx context.Context, obj Object, subResource Object, opts ...SubResourceGetOption) error
}

// SubResourceWriter writes one subresource. The response replaces the value that
// was sent: obj, or the separate body if there is one. Only Apply always answers in obj.
type SubResourceWriter interface {
	// Create posts subResource, such as an Eviction or a TokenRequest, to obj.
	Create(ctx context.Context, obj Object, subResource Object, opts ...SubResourceCreateOption) error
	// Update replaces the subresource.
	Update(ctx context.Context, obj Object, opts ...SubResourceUpdateOption) error
	// Patch changes part of the subresource.
	Patch(ctx context.Context, obj Object, patch Patch, opts ...SubResourcePatchOption) error
	// Apply performs a server-side apply on the subresource.
	Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...SubResourceApplyOption) error
}

// StatusWriter is another name for [SubResourceWriter].
type StatusWriter = SubResourceWriter

// SubResourceClient reads and writes one subresource.
type SubResourceClient interface {
	SubResourceReader
	SubResourceWriter
}

// StatusClient gives access to the status subresource.
type StatusClient interface {
	Status() SubResourceWriter
}

// SubResourceClientConstructor gives access to any subresource.
type SubResourceClientConstructor interface {
	// SubResource returns a client for a subresource such as "scale" or "eviction".
	SubResource(subResource string) SubResourceClient
}

// Client reads and writes objects of any kind. It is safe for concurrent use.
type Client interface {
	Reader
	Writer
	StatusClient
	SubResourceClientConstructor

	// Scheme maps the client's Go types to kinds.
	Scheme() *runtime.Scheme
	// RESTMapper maps kinds to the server's resources.
	RESTMapper() meta.RESTMapper
	// GroupVersionKindFor returns obj's kind.
	GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error)
	// IsObjectNamespaced reports whether objects of obj's kind live in namespaces.
	IsObjectNamespaced(obj runtime.Object) (bool, error)
}

// WithWatch is a [Client] that can also watch.
type WithWatch interface {
	Client
	// Watch opens one watch on the server for the items of obj. It doesn't
	// reconnect, so it suits tools and tests; controllers use a cache.
	Watch(ctx context.Context, obj ObjectList, opts ...ListOption) (watch.Interface, error)
}

// IndexerFunc returns the values under which an index files an object. They need
// not mention its namespace.
type IndexerFunc func(Object) []string

// FieldIndexer adds indexes to a cache.
type FieldIndexer interface {
	// IndexField lets cached lists of obj's kind select on field with
	// [MatchingFields]. The name is free: the API server never sees it.
	// The index belongs to obj's form: typed, unstructured or metadata-only.
	IndexField(ctx context.Context, obj Object, field string, extractValue IndexerFunc) error
}

// IgnoreNotFound returns err, or nil if it says that an object doesn't exist.
// It doesn't hide a CRD that was never installed. It does hide one that is deleted while the client
// uses it, so that a finalizer doesn't wait for objects that went with their kind.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IgnoreAlreadyExists returns err, or nil if it says that a name is taken.
func IgnoreAlreadyExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
