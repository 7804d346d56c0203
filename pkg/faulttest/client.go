package faulttest

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client"
)

func (r *run) newCluster(config *rest.Config, outside Outside) (Cluster, error) {
	c, err := client.New(config, client.Options{Scheme: r.Options.Scheme, Mapper: r.server.mapper})
	if err != nil {
		return Cluster{}, err
	}
	return Cluster{Client: defaultingClient{c, client.NewNamespacedClient(c, r.namespace)}, Namespace: r.namespace, Outside: outside}, nil
}

// defaultingClient sends what names no namespace to a client that is confined to the run's.
type defaultingClient struct {
	client.Client
	namespaced client.Client
}

func (c defaultingClient) in(namespace string) client.Client {
	if namespace == "" {
		return c.namespaced
	}
	return c.Client
}

// of returns the client for a configuration. If that is malformed, Apply will say so.
func (c defaultingClient) of(config runtime.ApplyConfiguration) client.Client {
	var object metav1.PartialObjectMetadata
	if data, err := json.Marshal(config); err == nil {
		_ = json.Unmarshal(data, &object)
	}
	return c.in(object.Namespace)
}

func (c defaultingClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.in(key.Namespace).Get(ctx, key, obj, opts...)
}

func (c defaultingClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.in(new(client.ListOptions).ApplyOptions(opts).Namespace).List(ctx, list, opts...)
}

func (c defaultingClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.in(obj.GetNamespace()).Create(ctx, obj, opts...)
}

func (c defaultingClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.in(obj.GetNamespace()).Update(ctx, obj, opts...)
}

func (c defaultingClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.in(obj.GetNamespace()).Patch(ctx, obj, patch, opts...)
}

func (c defaultingClient) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return c.of(config).Apply(ctx, config, opts...)
}

func (c defaultingClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.in(obj.GetNamespace()).Delete(ctx, obj, opts...)
}

func (c defaultingClient) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	return c.in(new(client.DeleteAllOfOptions).ApplyOptions(opts).Namespace).DeleteAllOf(ctx, obj, opts...)
}

func (c defaultingClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c defaultingClient) SubResource(name string) client.SubResourceClient {
	return defaultingSubresource{c, name}
}

type defaultingSubresource struct {
	client defaultingClient
	name   string
}

func (s defaultingSubresource) of(obj client.Object) client.SubResourceClient {
	return s.client.in(obj.GetNamespace()).SubResource(s.name)
}

func (s defaultingSubresource) Get(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceGetOption) error {
	return s.of(obj).Get(ctx, obj, sub, opts...)
}

func (s defaultingSubresource) Create(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceCreateOption) error {
	return s.of(obj).Create(ctx, obj, sub, opts...)
}

func (s defaultingSubresource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	return s.of(obj).Update(ctx, obj, opts...)
}

func (s defaultingSubresource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.of(obj).Patch(ctx, obj, patch, opts...)
}

func (s defaultingSubresource) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return s.client.of(config).SubResource(s.name).Apply(ctx, config, opts...)
}
