// Package informertest has a cache that needs no server. A test sends it events by hand.
package informertest

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllertest"
)

// FakeInformers is a [cache.Cache] that has a [controllertest.FakeInformer] for each kind.
// It holds no objects: its reads succeed, and leave their target as it was.
//
// The zero value is ready. Its methods are safe for concurrent use, so set the
// fields before a controller or manager starts with it.
type FakeInformers struct {
	// InformersByGVK holds the informers. A kind that has none gets a synced
	// FakeInformer when it is first asked for.
	InformersByGVK map[schema.GroupVersionKind]toolscache.SharedIndexInformer
	// Scheme maps Go types to kinds. If nil, it becomes client-go's.
	Scheme *runtime.Scheme
	// Error, if set, fails Start and every request for an informer.
	Error error
	// Synced, true if nil, is the answer of WaitForCacheSync.
	Synced *bool
}

// mu guards InformersByGVK and Scheme. It is no field, so that a FakeInformers may be copied.
var mu sync.Mutex

var _ cache.Cache = (*FakeInformers)(nil)

// GetInformer returns the informer for obj's kind. It never waits.
func (c *FakeInformers) GetInformer(_ context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	kind, err := c.kindOf(obj)
	if err != nil {
		return nil, err
	}
	return c.informerOf(kind)
}

// GetInformerForKind returns the informer for gvk, which must be in the scheme.
func (c *FakeInformers) GetInformerForKind(_ context.Context, gvk schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	if _, err := c.scheme().New(gvk); err != nil {
		return nil, err
	}
	return c.informerOf(gvk)
}

// FakeInformerFor is GetInformer for a test that goes on to send events.
func (c *FakeInformers) FakeInformerFor(ctx context.Context, obj client.Object) (*controllertest.FakeInformer, error) {
	return asFake(c.GetInformer(ctx, obj))
}

// FakeInformerForKind is GetInformerForKind for a test that goes on to send events.
func (c *FakeInformers) FakeInformerForKind(ctx context.Context, gvk schema.GroupVersionKind) (*controllertest.FakeInformer, error) {
	return asFake(c.GetInformerForKind(ctx, gvk))
}

// RemoveInformer takes the informer for obj's kind out of InformersByGVK.
func (c *FakeInformers) RemoveInformer(_ context.Context, obj client.Object) error {
	kind, err := c.kindOf(obj)
	if err == nil {
		mu.Lock()
		defer mu.Unlock()
		delete(c.InformersByGVK, kind)
	}
	return err
}

// Start returns Error at once. It runs no informer.
func (c *FakeInformers) Start(context.Context) error { return c.Error }

// WaitForCacheSync returns Synced at once.
func (c *FakeInformers) WaitForCacheSync(context.Context) bool { return c.Synced == nil || *c.Synced }

// IndexField succeeds. There are no objects to index.
func (*FakeInformers) IndexField(context.Context, client.Object, string, client.IndexerFunc) error {
	return nil
}

// Get succeeds, and leaves the object as it was.
func (*FakeInformers) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

// List succeeds, and leaves the list as it was.
func (*FakeInformers) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return nil
}

func (c *FakeInformers) scheme() *runtime.Scheme {
	mu.Lock()
	defer mu.Unlock()
	c.Scheme = cmp.Or(c.Scheme, clientgoscheme.Scheme)
	return c.Scheme
}

func (c *FakeInformers) kindOf(obj client.Object) (schema.GroupVersionKind, error) {
	if partial, ok := obj.(*metav1.PartialObjectMetadata); ok && partial.Kind != "" {
		return partial.GroupVersionKind(), nil
	}
	kinds, _, err := c.scheme().ObjectKinds(obj)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return kinds[0], nil
}

func (c *FakeInformers) informerOf(kind schema.GroupVersionKind) (cache.Informer, error) {
	if c.Error != nil {
		return nil, c.Error
	}
	mu.Lock()
	defer mu.Unlock()
	if known := c.InformersByGVK[kind]; known != nil {
		return known, nil
	}
	added := controllertest.NewFakeInformer(controllertest.Synced)
	if c.InformersByGVK == nil {
		c.InformersByGVK = make(map[schema.GroupVersionKind]toolscache.SharedIndexInformer)
	}
	c.InformersByGVK[kind] = added
	return added, nil
}

func asFake(informer cache.Informer, err error) (*controllertest.FakeInformer, error) {
	if err != nil {
		return nil, err
	}
	fake, ok := informer.(*controllertest.FakeInformer)
	if !ok {
		return nil, fmt.Errorf("InformersByGVK has a %T for this kind, not a FakeInformer: call GetInformer", informer)
	}
	return fake, nil
}
