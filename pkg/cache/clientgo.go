package cache

import (
	"context"
	"errors"

	toolscache "k8s.io/client-go/tools/cache"
)

// Operators assert this type on what GetInformer returns, mostly to make a lister.
var _ toolscache.SharedIndexInformer = (*view)(nil)

func (v *view) GetIndexer() toolscache.Indexer       { return indexer{v} }
func (v *view) GetStore() toolscache.Store           { return indexer{v} }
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
