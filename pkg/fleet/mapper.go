package fleet

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client/apiutil"
)

// These methods of a client get no context, so the fleet's own client can't tell the cluster.

var errNoMapper = errors.New("the clusters of a fleet may serve different kinds, so its client has no one mapper: " +
	"use ClientFor(fleet.ClusterName(ctx)).RESTMapper()")

func (c *routedClient) RESTMapper() meta.RESTMapper { return routedMapper(c.choose) }

func (c *routedClient) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return false, err
	}
	namespaced, err := apiutil.IsGVKNamespaced(kind, c.RESTMapper())
	if errors.Is(err, errNoMapper) {
		return c.fleet.isNamespaced(kind)
	}
	return namespaced, err
}

// isNamespaced takes a kind to have the same scope in all clusters that serve it. It asks those in
// which a reconcile is running, of which the caller's is one, or all if there is none.
func (f *Fleet) isNamespaced(kind schema.GroupVersionKind) (bool, error) {
	if known, ok := f.scopes.Load(kind.GroupKind()); ok {
		return known.(bool), nil
	}
	var busy, all []meta.RESTMapper
	for _, m := range f.currentMembers() {
		if all = append(all, m.GetRESTMapper()); m.reconciles.Load() > 0 {
			busy = append(busy, m.GetRESTMapper())
		}
	}
	if len(busy) == 0 {
		busy = append([]meta.RESTMapper{f.mgr.GetRESTMapper()}, all...)
	}
	var absent, failure error
	for _, mapper := range busy {
		switch namespaced, err := apiutil.IsGVKNamespaced(kind, mapper); {
		case err == nil:
			f.scopes.Store(kind.GroupKind(), namespaced)
			return namespaced, nil
		case meta.IsNoMatchError(err):
			absent = err
		default:
			failure = err
		}
	}
	return false, cmp.Or(failure, absent) // The cluster that has failed may be the caller's, and have the kind.
}

// routedMapper passes each call to the mapper of the cluster that it chooses.
type routedMapper chooser

var _ hooks.FleetMapper = routedMapper(nil)

// In implements [hooks.FleetMapper].
func (r routedMapper) In(ctx context.Context) meta.RESTMapper {
	return routedMapper(func(context.Context) (*member, error) { return r(ctx) })
}

func mapWith[T any](choose routedMapper, ask func(meta.RESTMapper) (T, error)) (answer T, _ error) {
	m, err := choose(context.Background())
	switch {
	case errors.Is(err, errNoCluster):
		return answer, errNoMapper
	case err != nil:
		return answer, err
	}
	return ask(m.GetRESTMapper())
}

func (r routedMapper) KindFor(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return mapWith(r, func(m meta.RESTMapper) (schema.GroupVersionKind, error) { return m.KindFor(resource) })
}

func (r routedMapper) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	return mapWith(r, func(m meta.RESTMapper) ([]schema.GroupVersionKind, error) { return m.KindsFor(resource) })
}

func (r routedMapper) ResourceFor(resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	return mapWith(r, func(m meta.RESTMapper) (schema.GroupVersionResource, error) { return m.ResourceFor(resource) })
}

func (r routedMapper) ResourcesFor(resource schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	return mapWith(r, func(m meta.RESTMapper) ([]schema.GroupVersionResource, error) { return m.ResourcesFor(resource) })
}

func (r routedMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return mapWith(r, func(m meta.RESTMapper) (*meta.RESTMapping, error) { return m.RESTMapping(kind, versions...) })
}

func (r routedMapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	return mapWith(r, func(m meta.RESTMapper) ([]*meta.RESTMapping, error) { return m.RESTMappings(kind, versions...) })
}

func (r routedMapper) ResourceSingularizer(resource string) (string, error) {
	return mapWith(r, func(m meta.RESTMapper) (string, error) { return m.ResourceSingularizer(resource) })
}
