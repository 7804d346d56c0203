package fake

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

type fakeClient struct {
	scheme        *runtime.Scheme
	mapper        meta.RESTMapper
	converters    []managedfields.TypeConverter
	withStatus    sets.Set[schema.GroupVersionKind]
	managedFields bool // whether callers see them

	// mu makes each call one atomic step.
	mu      sync.Mutex
	store   *store
	indexes indexes
	warned  sets.Set[schema.GroupVersionKind] // that they have no status subresource
}

func (c *fakeClient) Scheme() *runtime.Scheme { return c.scheme }

func (c *fakeClient) RESTMapper() meta.RESTMapper { return c.mapper }

func (c *fakeClient) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(obj, c.scheme)
}

// IsObjectNamespaced asks the mapper, and knows the built-in kinds without it.
func (c *fakeClient) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return false, err
	}
	namespaced, err := apiutil.IsGVKNamespaced(gvk, c.mapper)
	if meta.IsNoMatchError(err) && isKubernetesKind(gvk) {
		return !clusterScoped.Has(gvk.Kind), nil
	}
	return namespaced, err
}

// Get needs none of its options: every read is current, and a copy.
func (c *fakeClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	doc, err := c.read(key, obj)
	if err != nil {
		return err
	}
	return fill(obj, c.visibleTo(ctx, doc))
}

// read returns the stored object of obj's kind.
func (c *fakeClient) read(key client.ObjectKey, obj runtime.Object) (*document, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, err
	}
	return c.store.get(gvk, key)
}

// respond replaces target with what callers may see of doc.
func (c *fakeClient) respond(target any, doc *document) error {
	return fill(target, c.visible(doc))
}

// visible removes from doc, in place, what callers may not see.
func (c *fakeClient) visible(doc *document) *document {
	if !c.managedFields {
		doc.SetManagedFields(nil)
	}
	return doc
}

// visibleTo is visible for a read. Package children tells by managedFields what it must write.
func (c *fakeClient) visibleTo(ctx context.Context, doc *document) *document {
	if hooks.ChildReadFrom(ctx) != nil {
		return doc
	}
	return c.visible(doc)
}

// acknowledge answers a create or update by setting only what the fake
// decided. Tests compare the rest with their own copy, which a trip through
// JSON would make differ in nanoseconds and empty maps.
func (c *fakeClient) acknowledge(obj client.Object, doc *document) {
	obj.SetName(doc.GetName())
	obj.SetResourceVersion(doc.GetResourceVersion())
	obj.SetManagedFields(c.visible(doc).GetManagedFields())
	if doc.GetDeletionTimestamp() == nil {
		obj.SetDeletionTimestamp(nil)
	}
	if isTyped(obj) {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
}
