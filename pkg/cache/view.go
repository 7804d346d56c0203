package cache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// view is the Informer that users get for one kind and Go type.
type view struct {
	cache      *informerCache
	view       *informer.View
	informer   *sharedInformer
	namespaced bool
	// addPostponed, if set, adds the indexes from before the view was made. That
	// runs the user's code, so it is called outside the cache's lock.
	addPostponed func() error
}

func (c *informerCache) keyOf(obj runtime.Object) (viewKey, error) {
	if nilable.IsNil(obj) {
		return viewKey{}, errors.New("the cache was given a nil object")
	}
	kind, err := apiutil.GVKForObject(obj, c.scheme)
	return viewKey{kind: kind, goType: reflect.TypeOf(obj)}, err
}

func (c *informerCache) GetInformer(ctx context.Context, obj client.Object, opts ...InformerGetOption) (Informer, error) {
	key, err := c.keyOf(obj)
	if err != nil {
		return nil, err
	}
	return c.getInformer(ctx, key, opts...)
}

func (c *informerCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...InformerGetOption) (Informer, error) {
	obj, err := c.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	return c.getInformer(ctx, viewKey{kind: gvk, goType: reflect.TypeOf(obj)}, opts...)
}

func (c *informerCache) getInformer(ctx context.Context, key viewKey, opts ...InformerGetOption) (Informer, error) {
	var options InformerGetOptions
	for _, opt := range opts {
		opt(&options)
	}
	hooks.OfferTerm(ctx, c)
	v, err := c.viewToWatchWithin(ctx, key)
	if err == nil && c.hasStarted() && ptr.Deref(options.BlockUntilSynced, true) {
		err = v.informer.Ready(ctx)
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

// viewToWatchWithin is viewToWatch. In a fleet it returns when ctx ends, although a mapper takes no
// context, so that one cluster can't hold up a controller's stop. The fleet later ends the mapper's request.
func (c *informerCache) viewToWatchWithin(ctx context.Context, key viewKey) (*view, error) {
	if !c.identity.InFleet || ctx == nil || c.existingView(key) != nil {
		return c.viewToWatch(key)
	}
	var v *view
	made := make(chan error, 1)
	go func() {
		var err error
		v, err = c.viewToWatch(key)
		made <- err
	}()
	select {
	case err := <-made:
		return v, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the cache can't find %s on the server: %w", key.kind.Kind, ctx.Err())
	}
}

func (c *informerCache) RemoveInformer(_ context.Context, obj client.Object) error {
	key, err := c.keyOf(obj)
	if err == nil {
		c.removeViews(func(k viewKey, _ *view) bool { return k.kind == key.kind && k.goType == key.goType })
	}
	return err
}

func (c *informerCache) IndexField(_ context.Context, obj client.Object, field string, extractValue client.IndexerFunc) error {
	if extractValue == nil {
		return fmt.Errorf("the function of the index %q is nil", field)
	}
	key, err := c.keyOf(obj)
	if err != nil {
		return err
	}
	index := toolscache.Indexers{field: func(obj any) ([]string, error) { return extractValue(obj.(client.Object)), nil }}
	if c.identity.InFleet { // whose server may be down
		if err := c.checkWatchable(key.kind, meta.RESTScopeNamespace); err != nil {
			return err
		}
		return c.postponeIndexes(key, index)
	}
	v, err := c.viewToWatch(key)
	switch {
	case err == nil:
		return v.AddIndexers(index)
	case meta.IsNoMatchError(err) && c.isOptional(key):
		return c.postponeIndexes(key, index)
	}
	return err
}

func (v *view) AddIndexers(indexers toolscache.Indexers) error { return v.view.AddIndexers(indexers) }

func (v *view) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

func (v *view) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, resyncPeriod time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &resyncPeriod})
}

func (v *view) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	source, isSource := handler.(interface{ Context() context.Context })
	if isSource {
		// Its informer may have been asked for with another context.
		hooks.OfferTerm(source.Context(), v.cache)
	}
	if !isSource {
		v.informer.KeepWhole("the program has added a handler to its informer")
	} else if link.ShareOf(source.Context()) != v.cache.share {
		v.informer.KeepWhole(watchedUnsharded)
	}
	listener, err := v.view.AddHandler(handler, options)
	if err != nil {
		return nil, err
	}
	return listener, nil
}

func (v *view) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	return v.view.RemoveHandler(handle)
}

func (v *view) HasSynced() bool { return toolscache.IsDone(v.HasSyncedChecker()) }

func (v *view) HasSyncedChecker() toolscache.DoneChecker { return v.informer.HasSyncedChecker() }

func (v *view) IsStopped() bool { return v.view.Stopped() }

// Operators assert this type on what GetInformer returns, mostly to make a lister.
var _ toolscache.SharedIndexInformer = (*view)(nil)

// GetIndexer makes a split kind whole, since a lister can't ask the server.
func (v *view) GetIndexer() toolscache.Indexer {
	v.informer.KeepWhole("the program has asked for its informer's store")
	v.informer.AwaitWhole()
	return indexer{v}
}

func (v *view) GetStore() toolscache.Store           { return v.GetIndexer() }
func (v *view) GetController() toolscache.Controller { return v }
func (v *view) LastSyncResourceVersion() string      { return v.informer.SyncedVersion() }

// Run waits for stop. The cache runs the informer.
func (*view) Run(stop <-chan struct{}) { <-stop }

// RunWithContext waits for the end of ctx. The cache runs the informer.
func (*view) RunWithContext(ctx context.Context) { <-ctx.Done() }

// SetWatchErrorHandlerWithContext replaces Options.DefaultWatchErrorHandler for this informer.
func (v *view) SetWatchErrorHandlerWithContext(handler toolscache.WatchErrorHandlerWithContext) error {
	if handler == nil {
		return errors.New("the watch error handler is nil")
	}
	v.informer.onWatchError.Store(&handler)
	return nil
}

func (v *view) SetWatchErrorHandler(handler toolscache.WatchErrorHandler) error {
	if handler == nil {
		return v.SetWatchErrorHandlerWithContext(nil)
	}
	return v.SetWatchErrorHandlerWithContext(func(_ context.Context, r *toolscache.Reflector, err error) { handler(r, err) })
}

// SetTransform fails, since a transform decides which Go types can share an informer.
func (*view) SetTransform(toolscache.TransformFunc) error {
	return errors.New("an informer's transform is fixed: set it in the cache's ByObject or DefaultTransform")
}
