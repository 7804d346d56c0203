package client

import (
	"context"
	"net/http"

	"github.com/vane/vane/internal/hooks"
)

func (c *client) List(ctx context.Context, list ObjectList, opts ...ListOption) error {
	switch {
	case !c.isCached(list):
		return c.listLive(ctx, list, opts)
	case c.cache.wrapped:
		return c.readWrapped(ctx, ObjectKey{}, list, func(ctx context.Context) error { return c.cache.List(ctx, list, opts...) })
	}
	return c.cache.List(ctx, list, opts...)
}

func (c *client) listLive(ctx context.Context, list ObjectList, opts []ListOption) error {
	if _, err := hooks.Sign(ctx, nil, list); err != nil {
		return err
	}
	c.noteUntracked(ctx, ObjectKey{}, list)
	r, err := c.resourceOf(list)
	if err != nil {
		return err
	}
	options := new(ListOptions).ApplyOptions(opts)
	listKind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	return c.read(ctx, r, r.collection(http.MethodGet, options.Namespace, options.AsListOptions()), listKind, list)
}
