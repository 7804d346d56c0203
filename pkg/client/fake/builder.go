// Package fake provides an in-memory client for unit tests.
//
// It stores objects, and follows the API server in resource versions,
// patches, server-side apply, finalizers, and the status and scale
// subresources. It does not default, validate, or collect garbage, and it sets
// no UID, generation or creation time. Where those matter, use package envtest.
// docs/reference/fake-client.md lists every difference.
//
// Its writes follow the rules of a manager's client, for every caller. A custom resource keeps the
// fields that its Go type lacks, unless a write that adds them names a FieldValidation. A dry run
// also gets checks that other writes don't: of its options, and of the object's metadata.
package fake

import (
	"errors"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/testing"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/interceptor"
)

// ClientBuilder collects the settings and first objects of a fake client.
type ClientBuilder struct {
	scheme        *runtime.Scheme
	mapper        meta.RESTMapper
	tracker       testing.ObjectTracker
	converters    []managedfields.TypeConverter
	seeds         []runtime.Object
	withStatus    []client.Object
	indexes       indexes
	hooks         *interceptor.Funcs
	managedFields bool
	oneCounter    bool
}

// NewClientBuilder returns a builder for an empty client that knows
// client-go's types.
func NewClientBuilder() *ClientBuilder { return &ClientBuilder{} }

// NewFakeClient returns a client with default settings that holds initObjs.
func NewFakeClient(initObjs ...runtime.Object) client.WithWatch {
	return NewClientBuilder().WithRuntimeObjects(initObjs...).Build()
}

// WithScheme replaces client-go's scheme. Kinds that the scheme lacks can
// still be used as unstructured objects.
func (f *ClientBuilder) WithScheme(scheme *runtime.Scheme) *ClientBuilder {
	f.scheme = scheme
	return f
}

// WithRESTMapper sets the mapper behind RESTMapper and IsObjectNamespaced.
// The default one knows no kinds.
func (f *ClientBuilder) WithRESTMapper(restMapper meta.RESTMapper) *ClientBuilder {
	f.mapper = restMapper
	return f
}

// WithObjects adds objects that the client starts with. They are stored as
// given, status and deletion timestamp included. Build sets the resource
// version of those that have none, so that they can be passed to Update.
func (f *ClientBuilder) WithObjects(initObjs ...client.Object) *ClientBuilder {
	for _, obj := range initObjs {
		f.seeds = append(f.seeds, obj)
	}
	return f
}

// WithLists is WithObjects for the items of lists.
func (f *ClientBuilder) WithLists(initLists ...client.ObjectList) *ClientBuilder {
	for _, list := range initLists {
		f.seeds = append(f.seeds, list)
	}
	return f
}

// WithRuntimeObjects is WithObjects for any mix of objects and lists.
func (f *ClientBuilder) WithRuntimeObjects(initRuntimeObjs ...runtime.Object) *ClientBuilder {
	f.seeds = append(f.seeds, initRuntimeObjs...)
	return f
}

// WithObjectTracker keeps the objects in ot, which the test may share with
// other fakes. It excludes WithTypeConverters.
// Listing a kind that the scheme lacks then adds its list type to the scheme.
func (f *ClientBuilder) WithObjectTracker(ot testing.ObjectTracker) *ClientBuilder {
	f.tracker = ot
	return f
}

// WithTypeConverters supplies the schemas for server-side apply. Each write
// uses the first converter that accepts the object, and fails if none does.
// By default, built-in kinds have their real schemas, and those of other kinds
// are deduced, which makes all their lists atomic.
func (f *ClientBuilder) WithTypeConverters(typeConverters ...managedfields.TypeConverter) *ClientBuilder {
	f.converters = append(f.converters, typeConverters...)
	return f
}

// WithStatusSubresource gives the kinds of o a status subresource: Update and
// Patch then leave status alone, and Status() writes nothing else. The common
// built-in kinds have one already.
func (f *ClientBuilder) WithStatusSubresource(o ...client.Object) *ClientBuilder {
	f.withStatus = append(f.withStatus, o...)
	return f
}

// WithIndex lets List select obj's kind by field. Call it after WithScheme.
// It panics if the kind is unknown or has that index already.
func (f *ClientBuilder) WithIndex(obj runtime.Object, field string, extractValue client.IndexerFunc) *ClientBuilder {
	if f.indexes == nil {
		f.indexes = indexes{}
	}
	if err := f.indexes.add(f.schemeOrDefault(), obj, field, extractValue); err != nil {
		panic(err)
	}
	return f
}

// WithInterceptorFuncs wraps the client in interceptor.NewClient.
func (f *ClientBuilder) WithInterceptorFuncs(interceptorFuncs interceptor.Funcs) *ClientBuilder {
	f.hooks = &interceptorFuncs
	return f
}

// WithReturnManagedFields makes reads and writes return
// metadata.managedFields. They are tracked either way.
func (f *ClientBuilder) WithReturnManagedFields() *ClientBuilder {
	f.managedFields = true
	return f
}

// WithGlobalResourceVersionCounter numbers all writes in one sequence, as a
// cluster does. By default each object counts its own.
func (f *ClientBuilder) WithGlobalResourceVersionCounter() *ClientBuilder {
	f.oneCounter = true
	return f
}

// Build returns the client, which is safe for concurrent use. It panics if
// the settings conflict or an object cannot be stored.
func (f *ClientBuilder) Build() client.WithWatch {
	c, err := f.build()
	if err != nil {
		panic(fmt.Errorf("building the fake client: %w", err))
	}
	if f.hooks != nil {
		return interceptor.NewClient(c, *f.hooks)
	}
	return c
}

func (f *ClientBuilder) build() (*fakeClient, error) {
	if f.tracker != nil && len(f.converters) > 0 {
		return nil, errors.New("WithObjectTracker and WithTypeConverters cannot be combined")
	}
	c := &fakeClient{
		scheme:        f.schemeOrDefault(),
		mapper:        f.mapper,
		converters:    f.converters,
		withStatus:    builtInStatusKinds(),
		managedFields: f.managedFields,
		indexes:       indexes{},
		warned:        sets.New[schema.GroupVersionKind](),
	}
	maps.Copy(c.indexes, f.indexes)
	c.store = newStore(c.scheme, f.tracker, f.oneCounter)
	if c.mapper == nil {
		c.mapper = meta.NewDefaultRESTMapper(nil)
	}
	if len(c.converters) == 0 {
		c.converters = defaultConverters()
	}
	for _, obj := range f.withStatus {
		gvk, err := c.GroupVersionKindFor(obj)
		if err != nil {
			return nil, fmt.Errorf("WithStatusSubresource: %w", err)
		}
		c.withStatus.Insert(gvk)
	}
	for _, obj := range f.seeds {
		if err := c.seed(obj); err != nil {
			return nil, fmt.Errorf("adding %T: %w", obj, err)
		}
	}
	return c, nil
}

func (f *ClientBuilder) schemeOrDefault() *runtime.Scheme {
	if f.scheme == nil {
		return clientgoscheme.Scheme
	}
	return f.scheme
}
