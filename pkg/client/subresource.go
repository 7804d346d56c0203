package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/encoding/raw"
)

func (c *client) Status() SubResourceWriter { return c.SubResource("status") }

func (c *client) SubResource(name string) SubResourceClient {
	return &subresourceClient{client: c, name: name}
}

type subresourceClient struct {
	client *client
	name   string
}

func (s *subresourceClient) Get(ctx context.Context, obj, subResource Object, opts ...SubResourceGetOption) error {
	r, err := s.client.resourceOf(obj)
	if err != nil {
		return err
	}
	kind, err := s.client.bodyKind(subResource)
	if err != nil {
		return err
	}
	key := ObjectKeyFromObject(obj)
	req := r.object(http.MethodGet, key, s.name, new(SubResourceGetOptions).ApplyOptions(opts).AsGetOptions())
	resp := s.client.send(ctx, "get", r, req.SetHeader("Accept", s.client.accept(r, kind, subResource)))
	if resp.Err != nil {
		return resp.Err
	}
	body, err := raw.Open(resp.Body)
	if err == nil && !fits(body, kind, subResource) {
		err = fmt.Errorf("it is a %s", body.Type.Kind)
	}
	if err == nil {
		err = decodeInto(body.Object, kind, subResource)
	}
	if err != nil {
		return fmt.Errorf("decode the %s of %s %s into %T: %w", s.name, r.kind.Kind, key, subResource, err)
	}
	return nil
}

func (s *subresourceClient) Create(ctx context.Context, obj, subResource Object, opts ...SubResourceCreateOption) error {
	options := new(SubResourceCreateOptions).ApplyOptions(opts)
	return s.client.create(ctx, obj, s.name, addressedTo(obj, subResource), &options.CreateOptions)
}

func (s *subresourceClient) Update(ctx context.Context, obj Object, opts ...SubResourceUpdateOption) error {
	options := new(SubResourceUpdateOptions).ApplyOptions(opts)
	body := cmp.Or(addressedTo(obj, options.SubResourceBody), obj)
	return s.client.update(ctx, obj, s.name, body, &options.UpdateOptions)
}

func (s *subresourceClient) Patch(ctx context.Context, obj Object, patch Patch, opts ...SubResourcePatchOption) error {
	options := new(SubResourcePatchOptions).ApplyOptions(opts)
	return s.client.patch(ctx, obj, s.name, cmp.Or(options.SubResourceBody, obj), patch, &options.PatchOptions)
}

func (s *subresourceClient) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...SubResourceApplyOption) error {
	options := new(SubResourceApplyOptions).ApplyOpts(opts)
	return s.client.apply(ctx, obj, s.name, options.SubResourceBody, &options.ApplyOptions)
}

// addressedTo gives body the name and namespace of obj where it has none, since
// the server compares them with the URL.
func addressedTo(obj, body Object) Object {
	if obj == nil || body == nil {
		return body
	}
	if body.GetName() == "" {
		body.SetName(obj.GetName())
	}
	if body.GetNamespace() == "" {
		body.SetNamespace(obj.GetNamespace())
	}
	return body
}
