package client

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

func (c *client) Get(ctx context.Context, key ObjectKey, obj Object, opts ...GetOption) error {
	if tracker := hooks.TrackerOf(ctx); tracker != nil && key.Name != "" && !c.tracksItself(obj) {
		return c.untrackable(tracker, key, obj, func() error { return c.get(ctx, key, obj, opts...) })
	}
	return c.get(ctx, key, obj, opts...)
}

func (c *client) get(ctx context.Context, key ObjectKey, obj Object, opts ...GetOption) error {
	if c.isCached(obj) {
		return c.cache.Get(ctx, key, obj, opts...)
	}
	r, err := c.resourceOf(obj)
	if err != nil {
		return err
	}
	options := new(GetOptions).ApplyOptions(opts)
	return c.read(ctx, r, r.object(http.MethodGet, key, "", options.AsGetOptions()), r.kind, obj)
}

func (c *client) List(ctx context.Context, list ObjectList, opts ...ListOption) error {
	if tracker := hooks.TrackerOf(ctx); tracker != nil && !c.tracksItself(list) {
		return c.untrackable(tracker, ObjectKey{}, list, func() error { return c.list(ctx, list, opts...) })
	}
	return c.list(ctx, list, opts...)
}

func (c *client) list(ctx context.Context, list ObjectList, opts ...ListOption) error {
	if c.isCached(list) {
		return c.cache.List(ctx, list, opts...)
	}
	r, err := c.resourceOf(list)
	if err != nil {
		return err
	}
	options := new(ListOptions).ApplyOptions(opts)
	listKind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	return c.read(ctx, r, r.collection(http.MethodGet, options.Namespace, options.AsListOptions()), listKind, list)
}

// isCached reports whether reads into obj go to the cache. An object whose kind
// can't be told is left to the live path, which reports that.
func (c *client) isCached(obj runtime.Object) bool {
	if c.cache == nil {
		return false
	}
	if _, schemaless := obj.(runtime.Unstructured); schemaless && !c.cacheUnstructured {
		return false
	}
	if len(c.uncached) == 0 {
		return true
	}
	gvk, err := c.itemKind(obj)
	return err == nil && !c.uncached[gvk]
}

func (c *client) read(ctx context.Context, r resource, req *rest.Request, kind schema.GroupVersionKind, into runtime.Object) error {
	verb := "get"
	if kind.Kind == r.kind.Kind+"List" {
		verb = "list"
	}
	resp := c.send(ctx, verb, r, req.SetHeader("Accept", c.accept(r, kind, into)))
	if resp.Err != nil {
		return resp.Err
	}
	object, err := raw.Unwrap(resp.Body)
	if err == nil {
		err = decode(object, kind, into)
	}
	if err != nil {
		return fmt.Errorf("decode %s into %T: %w", req.URL().Path, into, err)
	}
	return nil
}
