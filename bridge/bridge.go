// Package bridge puts Vane's compact cache into a controller-runtime manager:
//
//	mgr, err := ctrl.NewManager(config, ctrl.Options{NewCache: bridge.NewCache})
//
// It is for operators that want only the saving in memory. The client, queue and
// workers stay controller-runtime's, so Vane's other guarantees don't apply.
package bridge

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	vanecache "github.com/vane/vane/pkg/cache"
	vaneclient "github.com/vane/vane/pkg/client"
)

var _ cache.NewCacheFunc = NewCache

// NewCache takes the place of controller-runtime's cache.New. An option that
// Vane's cache can't honour, such as NewInformer, is refused by name.
//
// It also fits cluster.Options. controller-runtime's own EnableReadYourWritesConsistency, which
// waits for the watch, works with it. Its handlers take whole objects, so each event is decoded.
func NewCache(config *rest.Config, opts cache.Options) (cache.Cache, error) {
	// With the drop-in both libraries have the same types, and nothing needs converting.
	if newCache, ok := any(vanecache.New).(func(*rest.Config, cache.Options) (cache.Cache, error)); ok {
		return newCache(config, opts)
	}
	converted, err := convertOptions(opts)
	if err != nil {
		return nil, err
	}
	inner, err := vanecache.New(config, converted)
	if err != nil {
		return nil, err
	}
	return adapter{inner}, nil
}

// adapter doesn't embed the cache, so that no method escapes translation.
type adapter struct{ inner vanecache.Cache }

func (a adapter) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if len(opts) == 0 {
		return convertError(a.inner.Get(ctx, key, obj))
	}
	o := new(client.GetOptions).ApplyOptions(opts)
	return convertError(a.inner.Get(ctx, key, obj, &vaneclient.GetOptions{
		Raw:                              o.Raw,
		UnsafeDisableDeepCopy:            o.UnsafeDisableDeepCopy,
		DisableReadYourWritesConsistency: o.DisableReadYourWritesConsistency,
	}))
}

func (a adapter) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	o := new(client.ListOptions).ApplyOptions(opts)
	return convertError(a.inner.List(ctx, list, &vaneclient.ListOptions{
		LabelSelector:                    o.LabelSelector,
		FieldSelector:                    o.FieldSelector,
		Namespace:                        o.Namespace,
		Limit:                            o.Limit,
		Continue:                         o.Continue,
		Raw:                              o.Raw,
		UnsafeDisableDeepCopy:            o.UnsafeDisableDeepCopy,
		DisableReadYourWritesConsistency: o.DisableReadYourWritesConsistency,
	}))
}

func (a adapter) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := a.inner.GetInformer(ctx, obj, convertInformerOptions(opts))
	return informer, convertError(err)
}

func (a adapter) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := a.inner.GetInformerForKind(ctx, gvk, convertInformerOptions(opts))
	return informer, convertError(err)
}

func (a adapter) RemoveInformer(ctx context.Context, obj client.Object) error {
	return convertError(a.inner.RemoveInformer(ctx, obj))
}

func (a adapter) IndexField(ctx context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	return convertError(a.inner.IndexField(ctx, obj, field, func(o vaneclient.Object) []string { return extract(o) }))
}

// Start hands the cache controller-runtime's logger, since nobody has set Vane's.
func (a adapter) Start(ctx context.Context) error {
	return convertError(a.inner.Start(log.IntoContext(ctx, log.FromContext(ctx))))
}

func (a adapter) WaitForCacheSync(ctx context.Context) bool { return a.inner.WaitForCacheSync(ctx) }

// convertError replaces the errors for which each library has a type of its own.
// All others are Kubernetes' types, which the two share.
func convertError(err error) error {
	if _, ok := errors.AsType[*vanecache.ErrCacheNotStarted](err); ok {
		return &cache.ErrCacheNotStarted{}
	}
	if missing, ok := errors.AsType[*vanecache.ErrResourceNotCached](err); ok {
		return &cache.ErrResourceNotCached{GVK: missing.GVK}
	}
	return err
}
