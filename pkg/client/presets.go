package client

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/hooks"
)

// NewDryRunClient returns a client like c whose writes are all dry runs, whatever
// their options say.
func NewDryRunClient(c Client) Client {
	return &presetClient{c, presets{enforced: DryRunAll}}
}

// WithFieldOwner returns a client like c that writes as fieldOwner, unless a call
// names another [FieldOwner].
func WithFieldOwner(c Client, fieldOwner string) Client {
	return &presetClient{c, presets{fallback: FieldOwner(fieldOwner)}}
}

// WithFieldValidation returns a client like c that writes with validation, unless
// a call names another [FieldValidation]. An Apply is always strict.
func WithFieldValidation(c Client, validation FieldValidation) Client {
	return &presetClient{c, presets{fallback: validation}}
}

func withDefaultsOf(options Options, c Client) Client {
	if options.DryRun != nil && *options.DryRun {
		c = NewDryRunClient(c)
	}
	if options.FieldOwner != "" {
		c = WithFieldOwner(c, options.FieldOwner)
	}
	if options.FieldValidation != "" {
		c = WithFieldValidation(c, FieldValidation(options.FieldValidation))
	}
	return c
}

// presets are options that a client adds to each write that accepts them. Either may be nil.
type presets struct {
	fallback CreateOption // goes first, so that the call's own options win
	enforced CreateOption // goes last
}

func around[Option any](p presets, opts []Option) []Option {
	all := make([]Option, 0, len(opts)+1)
	if first, ok := p.fallback.(Option); ok {
		all = append(all, first)
	}
	all = append(all, opts...)
	if last, ok := p.enforced.(Option); ok {
		all = append(all, last)
	}
	return all
}

type presetClient struct {
	Client
	presets presets
}

func (c *presetClient) Get(ctx context.Context, key ObjectKey, obj Object, opts ...GetOption) error {
	c.tellFieldOwner(ctx)
	return c.Client.Get(ctx, key, obj, opts...)
}

func (c *presetClient) List(ctx context.Context, list ObjectList, opts ...ListOption) error {
	c.tellFieldOwner(ctx)
	return c.Client.List(ctx, list, opts...)
}

// tellFieldOwner lets package children know whose fields are its own, before it has written any.
func (c *presetClient) tellFieldOwner(ctx context.Context) {
	if owner, ok := c.presets.fallback.(FieldOwner); ok {
		if read := hooks.ChildReadFrom(ctx); read != nil && read.FieldOwner == "" {
			read.FieldOwner = string(owner)
		}
	}
}

func (c *presetClient) Create(ctx context.Context, obj Object, opts ...CreateOption) error {
	return c.Client.Create(ctx, obj, around(c.presets, opts)...)
}

func (c *presetClient) Update(ctx context.Context, obj Object, opts ...UpdateOption) error {
	return c.Client.Update(ctx, obj, around(c.presets, opts)...)
}

func (c *presetClient) Patch(ctx context.Context, obj Object, patch Patch, opts ...PatchOption) error {
	return c.Client.Patch(ctx, obj, patch, around(c.presets, opts)...)
}

func (c *presetClient) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...ApplyOption) error {
	return c.Client.Apply(ctx, obj, around(c.presets, opts)...)
}

func (c *presetClient) Delete(ctx context.Context, obj Object, opts ...DeleteOption) error {
	return c.Client.Delete(ctx, obj, around(c.presets, opts)...)
}

func (c *presetClient) DeleteAllOf(ctx context.Context, obj Object, opts ...DeleteAllOfOption) error {
	return c.Client.DeleteAllOf(ctx, obj, around(c.presets, opts)...)
}

func (c *presetClient) Status() SubResourceWriter {
	return &presetWriter{c.Client.Status(), c.presets}
}

func (c *presetClient) SubResource(name string) SubResourceClient {
	inner := c.Client.SubResource(name)
	return struct {
		SubResourceReader
		SubResourceWriter
	}{inner, &presetWriter{inner, c.presets}}
}

type presetWriter struct {
	inner   SubResourceWriter
	presets presets
}

func (w *presetWriter) Create(ctx context.Context, obj, subResource Object, opts ...SubResourceCreateOption) error {
	return w.inner.Create(ctx, obj, subResource, around(w.presets, opts)...)
}

func (w *presetWriter) Update(ctx context.Context, obj Object, opts ...SubResourceUpdateOption) error {
	return w.inner.Update(ctx, obj, around(w.presets, opts)...)
}

func (w *presetWriter) Patch(ctx context.Context, obj Object, patch Patch, opts ...SubResourcePatchOption) error {
	return w.inner.Patch(ctx, obj, patch, around(w.presets, opts)...)
}

func (w *presetWriter) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...SubResourceApplyOption) error {
	return w.inner.Apply(ctx, obj, around(w.presets, opts)...)
}
