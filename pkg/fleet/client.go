package fleet

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
)

// Client returns a client that acts in the cluster which the context of each call names, as that of
// a reconcile or an event handler does. It reads from that cluster's cache. A call whose context
// names no cluster fails.
//
// Its RESTMapper gets no context, and so answers nothing: use that of [Fleet.ClientFor].
//
// If a handler's call fails in an outage, that cluster's sources go over their objects again when
// it is back. Deletes and a channel's events don't come again.
func (f *Fleet) Client() client.Client { return &routedClient{fleet: f, choose: f.fromContext} }

// APIReader is like [Fleet.Client], but asks the cluster's server each time.
func (f *Fleet) APIReader() client.Reader { return apiReader(f.fromContext) }

// ClientFor returns a client that acts in whichever cluster has that name at the time of each call.
func (f *Fleet) ClientFor(name string) client.Client {
	return &routedClient{fleet: f, choose: func(context.Context) (*member, error) { return f.member(name) }}
}

// ManagerClient returns the client of the manager's own cluster, which is not in the fleet unless it is added.
func (f *Fleet) ManagerClient() client.Client { return f.mgr.GetClient() }

// routedClient passes each call to the client of the cluster that it chooses.
type routedClient struct {
	fleet  *Fleet
	choose chooser
}

func (c *routedClient) Scheme() *runtime.Scheme { return c.fleet.mgr.GetScheme() }

func (c *routedClient) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(obj, c.Scheme())
}

func (c *routedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().Get(ctx, key, obj, opts...) })
}

func (c *routedClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().List(ctx, list, opts...) })
}

func (c *routedClient) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().Apply(ctx, obj, opts...) })
}

func (c *routedClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().Create(ctx, obj, opts...) })
}

func (c *routedClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().Update(ctx, obj, opts...) })
}

func (c *routedClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetClient().Delete(ctx, obj, opts...) })
}

func (c *routedClient) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error {
		return m.Cluster.GetClient().DeleteAllOf(ctx, obj, opts...)
	})
}

func (c *routedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.choose.call(ctx, func(ctx context.Context, m *member) error {
		return m.Cluster.GetClient().Patch(ctx, obj, patch, opts...)
	})
}

func (c *routedClient) Status() client.SubResourceWriter {
	return subResourceWriter{c.choose, client.Client.Status}
}

func (c *routedClient) SubResource(name string) client.SubResourceClient {
	writer := func(of client.Client) client.SubResourceWriter { return of.SubResource(name) }
	return subResource{subResourceWriter{c.choose, writer}, name}
}

type subResourceWriter struct {
	choose chooser
	of     func(client.Client) client.SubResourceWriter
}

func (s subResourceWriter) in(m *member) client.SubResourceWriter { return s.of(m.Cluster.GetClient()) }

func (s subResourceWriter) Create(ctx context.Context, obj, body client.Object, opts ...client.SubResourceCreateOption) error {
	return s.choose.call(ctx, func(ctx context.Context, m *member) error { return s.in(m).Create(ctx, obj, body, opts...) })
}

func (s subResourceWriter) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	return s.choose.call(ctx, func(ctx context.Context, m *member) error { return s.in(m).Update(ctx, obj, opts...) })
}

func (s subResourceWriter) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.choose.call(ctx, func(ctx context.Context, m *member) error { return s.in(m).Patch(ctx, obj, patch, opts...) })
}

func (s subResourceWriter) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return s.choose.call(ctx, func(ctx context.Context, m *member) error { return s.in(m).Apply(ctx, obj, opts...) })
}

type subResource struct {
	subResourceWriter
	name string
}

func (s subResource) Get(ctx context.Context, obj, body client.Object, opts ...client.SubResourceGetOption) error {
	return s.choose.call(ctx, func(ctx context.Context, m *member) error {
		return m.Cluster.GetClient().SubResource(s.name).Get(ctx, obj, body, opts...)
	})
}

// apiReader passes each call to the API reader of the cluster that it chooses.
type apiReader chooser

func (r apiReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return chooser(r).call(ctx, func(ctx context.Context, m *member) error {
		return m.Cluster.GetAPIReader().Get(ctx, key, obj, opts...)
	})
}

func (r apiReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return chooser(r).call(ctx, func(ctx context.Context, m *member) error { return m.Cluster.GetAPIReader().List(ctx, list, opts...) })
}
