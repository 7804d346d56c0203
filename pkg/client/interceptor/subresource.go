package interceptor

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/client"
)

// subResource intercepts the calls to one named subresource.
type subResource struct {
	parent client.Client
	name   string
	hooks  *Funcs
}

func (c *subResource) Get(ctx context.Context, obj, body client.Object, opts ...client.SubResourceGetOption) error {
	if hook := c.hooks.SubResourceGet; hook != nil {
		return hook(ctx, c.parent, c.name, obj, body, opts...)
	}
	return c.parent.SubResource(c.name).Get(ctx, obj, body, opts...)
}

func (c *subResource) Create(ctx context.Context, obj, body client.Object, opts ...client.SubResourceCreateOption) error {
	if hook := c.hooks.SubResourceCreate; hook != nil {
		return hook(ctx, c.parent, c.name, obj, body, opts...)
	}
	return c.parent.SubResource(c.name).Create(ctx, obj, body, opts...)
}

func (c *subResource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	if hook := c.hooks.SubResourceUpdate; hook != nil {
		return hook(ctx, c.parent, c.name, obj, opts...)
	}
	return c.parent.SubResource(c.name).Update(ctx, obj, opts...)
}

func (c *subResource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	if hook := c.hooks.SubResourcePatch; hook != nil {
		return hook(ctx, c.parent, c.name, obj, patch, opts...)
	}
	return c.parent.SubResource(c.name).Patch(ctx, obj, patch, opts...)
}

func (c *subResource) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	if hook := c.hooks.SubResourceApply; hook != nil {
		return hook(ctx, c.parent, c.name, obj, opts...)
	}
	return c.parent.SubResource(c.name).Apply(ctx, obj, opts...)
}
