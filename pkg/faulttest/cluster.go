package faulttest

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client"
)

func (t *trial) newCluster(config *rest.Config) (Cluster, error) {
	c, err := client.New(config, client.Options{Scheme: t.Options.Scheme, Mapper: t.server.mapper})
	if err != nil {
		return Cluster{}, err
	}
	return Cluster{Client: homeClient{c, client.NewNamespacedClient(c, t.namespace)}, Namespace: t.namespace}, nil
}

// homeClient sends what names no namespace to a client that is confined to the run's.
type homeClient struct {
	client.Client
	home client.Client
}

func (c homeClient) in(namespace string) client.Client {
	if namespace == "" {
		return c.home
	}
	return c.Client
}

// of leaves the error of a bad configuration to the client.
func (c homeClient) of(config runtime.ApplyConfiguration) client.Client {
	var object metav1.PartialObjectMetadata
	if data, err := json.Marshal(config); err == nil {
		_ = json.Unmarshal(data, &object)
	}
	return c.in(object.Namespace)
}

func (c homeClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.in(key.Namespace).Get(ctx, key, obj, opts...)
}

func (c homeClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.in(new(client.ListOptions).ApplyOptions(opts).Namespace).List(ctx, list, opts...)
}

func (c homeClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.in(obj.GetNamespace()).Create(ctx, obj, opts...)
}

func (c homeClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.in(obj.GetNamespace()).Update(ctx, obj, opts...)
}

func (c homeClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.in(obj.GetNamespace()).Patch(ctx, obj, patch, opts...)
}

func (c homeClient) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return c.of(config).Apply(ctx, config, opts...)
}

func (c homeClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.in(obj.GetNamespace()).Delete(ctx, obj, opts...)
}

func (c homeClient) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	return c.in(new(client.DeleteAllOfOptions).ApplyOptions(opts).Namespace).DeleteAllOf(ctx, obj, opts...)
}

func (c homeClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c homeClient) SubResource(name string) client.SubResourceClient {
	return homeSubresource{c, name}
}

type homeSubresource struct {
	client homeClient
	name   string
}

func (s homeSubresource) of(obj client.Object) client.SubResourceClient {
	return s.client.in(obj.GetNamespace()).SubResource(s.name)
}

func (s homeSubresource) Get(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceGetOption) error {
	return s.of(obj).Get(ctx, obj, sub, opts...)
}

func (s homeSubresource) Create(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceCreateOption) error {
	return s.of(obj).Create(ctx, obj, sub, opts...)
}

func (s homeSubresource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	return s.of(obj).Update(ctx, obj, opts...)
}

func (s homeSubresource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.of(obj).Patch(ctx, obj, patch, opts...)
}

func (s homeSubresource) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return s.client.of(config).SubResource(s.name).Apply(ctx, config, opts...)
}
