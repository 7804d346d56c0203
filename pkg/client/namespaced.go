package client

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client/apiutil"
)

// NewNamespacedClient returns a client like c that is confined to namespace ns.
// It fills in ns where an object or key has no namespace, refuses those of another,
// and lists only in ns. Cluster-scoped kinds are not restricted.
func NewNamespacedClient(c Client, ns string) Client {
	return &namespacedClient{Client: c, namespace: ns}
}

type namespacedClient struct {
	Client
	namespace string
}

// confine returns the namespace to use for key, in a kind that is namespaced or not.
func (c *namespacedClient) confine(key ObjectKey, namespaced bool) (string, error) {
	switch {
	case !namespaced:
		return key.Namespace, nil
	case key.Namespace != "" && key.Namespace != c.namespace:
		return "", fmt.Errorf("the namespace of %s does not match the namespace %s, to which this client is confined", key, c.namespace)
	}
	return c.namespace, nil
}

func (c *namespacedClient) confineObject(obj Object) error {
	namespaced, err := c.IsObjectNamespaced(obj)
	if err != nil {
		return err
	}
	namespace, err := c.confine(ObjectKeyFromObject(obj), namespaced)
	if err == nil && namespace != obj.GetNamespace() {
		obj.SetNamespace(namespace)
	}
	return err
}

func (c *namespacedClient) confineConfiguration(obj runtime.ApplyConfiguration) error {
	address, _, err := describe(obj)
	if err != nil {
		return err
	}
	given := address.Namespace
	if err := c.confineObject(address); err != nil || address.Namespace == given {
		return err
	}
	if u, ok := obj.(Object); ok {
		u.SetNamespace(c.namespace)
		return nil
	}
	// Generated configurations share no setter, but decoding merges into any of them.
	return utiljson.Unmarshal(fmt.Appendf(nil, `{"metadata":{"namespace":%q}}`, c.namespace), obj)
}

func (c *namespacedClient) Get(ctx context.Context, key ObjectKey, obj Object, opts ...GetOption) error {
	namespaced, err := c.IsObjectNamespaced(obj)
	if err != nil {
		return err
	}
	if key.Namespace, err = c.confine(key, namespaced); err != nil {
		return err
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

func (c *namespacedClient) List(ctx context.Context, list ObjectList, opts ...ListOption) error {
	gvk, err := c.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	namespaced, err := apiutil.IsGVKNamespaced(withoutList(gvk), hooks.MapperIn(ctx, c.RESTMapper()))
	if err != nil {
		return err
	}
	if namespaced && c.namespace != "" {
		opts = append(slices.Clip(opts), InNamespace(c.namespace))
	}
	return c.Client.List(ctx, list, opts...)
}

func (c *namespacedClient) DeleteAllOf(ctx context.Context, obj Object, opts ...DeleteAllOfOption) error {
	namespaced, err := c.IsObjectNamespaced(obj)
	if err != nil {
		return err
	}
	if namespaced && c.namespace != "" {
		opts = append(slices.Clip(opts), InNamespace(c.namespace))
	}
	return c.Client.DeleteAllOf(ctx, obj, opts...)
}

func (c *namespacedClient) Create(ctx context.Context, obj Object, opts ...CreateOption) error {
	if err := c.confineObject(obj); err != nil {
		return err
	}
	return c.Client.Create(ctx, obj, opts...)
}

func (c *namespacedClient) Update(ctx context.Context, obj Object, opts ...UpdateOption) error {
	if err := c.confineObject(obj); err != nil {
		return err
	}
	return c.Client.Update(ctx, obj, opts...)
}

func (c *namespacedClient) Patch(ctx context.Context, obj Object, patch Patch, opts ...PatchOption) error {
	if err := c.confineObject(obj); err != nil {
		return err
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

func (c *namespacedClient) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...ApplyOption) error {
	if err := c.confineConfiguration(obj); err != nil {
		return err
	}
	return c.Client.Apply(ctx, obj, opts...)
}

func (c *namespacedClient) Delete(ctx context.Context, obj Object, opts ...DeleteOption) error {
	if err := c.confineObject(obj); err != nil {
		return err
	}
	return c.Client.Delete(ctx, obj, opts...)
}

func (c *namespacedClient) Status() SubResourceWriter { return c.SubResource("status") }

func (c *namespacedClient) SubResource(name string) SubResourceClient {
	return &namespacedSubresource{client: c, inner: c.Client.SubResource(name)}
}

type namespacedSubresource struct {
	client *namespacedClient
	inner  SubResourceClient
}

func (s *namespacedSubresource) Get(ctx context.Context, obj, subResource Object, opts ...SubResourceGetOption) error {
	if err := s.client.confineObject(obj); err != nil {
		return err
	}
	return s.inner.Get(ctx, obj, subResource, opts...)
}

func (s *namespacedSubresource) Create(ctx context.Context, obj, subResource Object, opts ...SubResourceCreateOption) error {
	if err := s.client.confineObject(obj); err != nil {
		return err
	}
	return s.inner.Create(ctx, obj, subResource, opts...)
}

func (s *namespacedSubresource) Update(ctx context.Context, obj Object, opts ...SubResourceUpdateOption) error {
	if err := s.client.confineObject(obj); err != nil {
		return err
	}
	return s.inner.Update(ctx, obj, opts...)
}

func (s *namespacedSubresource) Patch(ctx context.Context, obj Object, patch Patch, opts ...SubResourcePatchOption) error {
	if err := s.client.confineObject(obj); err != nil {
		return err
	}
	return s.inner.Patch(ctx, obj, patch, opts...)
}

func (s *namespacedSubresource) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...SubResourceApplyOption) error {
	if err := s.client.confineConfiguration(obj); err != nil {
		return err
	}
	return s.inner.Apply(ctx, obj, opts...)
}
