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
	switch {
	case !c.isCached(ctx, obj):
		return c.getLive(ctx, key, obj, opts)
	case c.cache.wrapped:
		return c.readWrapped(ctx, key, obj, func(ctx context.Context) error { return c.cache.Get(ctx, key, obj, opts...) })
	}
	return c.cache.Get(ctx, key, obj, opts...)
}

func (c *client) getLive(ctx context.Context, key ObjectKey, obj Object, opts []GetOption) error {
	if _, _, err := hooks.Sign(ctx, nil, obj); err != nil {
		return err
	}
	c.noteUntracked(ctx, key, obj)
	r, err := c.resourceOf(obj)
	if err != nil {
		return err
	}
	options := new(GetOptions).ApplyOptions(opts)
	return c.read(ctx, r, r.object(http.MethodGet, key, "", options.AsGetOptions()), r.kind, obj)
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
		err = decodeInto(object, kind, into)
	}
	if err != nil {
		return fmt.Errorf("decode %s into %T: %w", req.URL().Path, into, err)
	}
	c.remember(ctx, r.kind, object, into)
	return nil
}
