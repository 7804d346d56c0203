package apiutil

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// discoveryTimeout bounds requests that meta.RESTMapper gives no context.
const discoveryTimeout = 30 * time.Second

// NewDynamicRESTMapper returns a mapper that asks the server about a group
// version when it is first needed, and again whenever it lacks an answer. So it
// finds kinds that are installed later, and a broken API affects only its own
// users. It is also a meta.ResettableRESTMapper, and is safe for concurrent use.
func NewDynamicRESTMapper(cfg *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
	if err := checkConnection(cfg, httpClient); err != nil {
		return nil, err
	}
	bounded := *httpClient
	if bounded.Timeout == 0 {
		bounded.Timeout = discoveryTimeout
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(cfg, &bounded)
	if err != nil {
		return nil, fmt.Errorf("create the discovery client: %w", err)
	}
	// The aggregated document describes every resource of the cluster, and leaves
	// out an API that is down as if it didn't exist.
	server.UseLegacyDiscovery = true
	m := &lazyMapper{server: server}
	m.Reset()
	return m, nil
}

// lookUp answers from what is known of a group, if that covers the versions and
// has a match, and otherwise from fresh discovery. No versions means all.
func lookUp[T any](m *lazyMapper, group string, versions []string, ask func(meta.RESTMapper) (T, error)) (T, error) {
	if known := m.known.Load(); known.covers(group, versions) {
		if answer, err := ask(known.mapper); !meta.IsNoMatchError(err) {
			return answer, err
		}
	}
	fresh, failure := m.discover(group, versions)
	answer, err := ask(fresh.mapper)
	if failure != nil && meta.IsNoMatchError(err) {
		err = failure // the kind may well exist
	}
	return answer, err
}

// lookUpResource is lookUp for a partial resource name, where an empty group
// means the core group or, failing that, any.
func lookUpResource[T any](m *lazyMapper, r schema.GroupVersionResource, ask func(meta.RESTMapper) (T, error)) (T, error) {
	versions := named([]string{r.Version})
	answer, err := lookUp(m, r.Group, versions, ask)
	if r.Group == "" && meta.IsNoMatchError(err) {
		return lookUp(m, anyGroup, nil, ask)
	}
	return answer, err
}

func named(versions []string) []string {
	return slices.DeleteFunc(slices.Clone(versions), func(v string) bool { return v == "" })
}

func (m *lazyMapper) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	versions = named(versions)
	return lookUp(m, gk.Group, versions, func(known meta.RESTMapper) (*meta.RESTMapping, error) {
		return known.RESTMapping(gk, versions...)
	})
}

func (m *lazyMapper) RESTMappings(gk schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	versions = named(versions)
	return lookUp(m, gk.Group, versions, func(known meta.RESTMapper) ([]*meta.RESTMapping, error) {
		return known.RESTMappings(gk, versions...)
	})
}

func (m *lazyMapper) KindFor(r schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return lookUpResource(m, r, func(known meta.RESTMapper) (schema.GroupVersionKind, error) {
		return known.KindFor(r)
	})
}

func (m *lazyMapper) KindsFor(r schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	return lookUpResource(m, r, func(known meta.RESTMapper) ([]schema.GroupVersionKind, error) {
		return known.KindsFor(r)
	})
}

func (m *lazyMapper) ResourceFor(r schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	return lookUpResource(m, r, func(known meta.RESTMapper) (schema.GroupVersionResource, error) {
		return known.ResourceFor(r)
	})
}

func (m *lazyMapper) ResourcesFor(r schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	return lookUpResource(m, r, func(known meta.RESTMapper) ([]schema.GroupVersionResource, error) {
		return known.ResourcesFor(r)
	})
}

func (m *lazyMapper) ResourceSingularizer(resource string) (string, error) {
	r, err := m.ResourceFor(schema.GroupVersionResource{Resource: resource})
	if err != nil {
		return resource, err
	}
	return m.known.Load().mapper.ResourceSingularizer(r.Resource)
}
