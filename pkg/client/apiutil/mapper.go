package apiutil

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// discoveryTimeout bounds requests that meta.RESTMapper gives no context.
const discoveryTimeout = 30 * time.Second

// NewDynamicRESTMapper returns a mapper that discovers the server's kinds when it is first
// used, and asks about a group again whenever it lacks an answer. So it finds kinds that are
// installed later, and a broken API affects only its own users. A server without aggregated
// discovery is asked about each group version when that is first needed.
// The mapper is also a meta.ResettableRESTMapper, and is safe for concurrent use.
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
	m := &lazyMapper{server: server, listLifetime: 10 * time.Second}
	m.Reset()
	return m, nil
}

// lookUp answers from what is known, or else from a new list of the groups, or else from
// what q's versions say of themselves.
func lookUp[T any](m *lazyMapper, q query, ask func(*catalog) (T, error)) (T, error) {
	known := m.known.Load()
	if answer, err := ask(known); !meta.IsNoMatchError(err) && known.covers(q) {
		return answer, err
	}
	list, failure := m.listIfNeeded(known, q)
	known = m.known.Load()
	if answer, err := ask(known); !meta.IsNoMatchError(err) && known.covers(q) {
		return answer, err
	}
	// Named versions can do without a list that is forbidden. To go on after any other failure
	// would leave the next kind to a later request, and perhaps to a reader that can't retry.
	if failure == nil || len(q.versions) > 0 && apierrors.IsForbidden(failure) {
		failure = m.describe(slices.DeleteFunc(known.versions(q), list.settles))
	}
	answer, err := ask(m.known.Load())
	if failure != nil && meta.IsNoMatchError(err) && q.group != anyGroup {
		err = failure // the kind may well exist
	}
	return answer, err
}

// lookUpResource is lookUp for a partial resource name, where an empty group
// means the core group or, failing that, any that answers.
func lookUpResource[T any](m *lazyMapper, r schema.GroupVersionResource, ask func(meta.RESTMapper) (T, error)) (T, error) {
	askAll := func(known *catalog) (T, error) { return ask(known.mapper(anyGroup)) }
	answer, err := lookUp(m, query{r.Group, named([]string{r.Version})}, askAll)
	known, everything := m.known.Load(), query{group: anyGroup}
	if r.Group == "" && meta.IsNoMatchError(err) && (!m.listIsRecent(known, everything) || known.undescribed(everything)) {
		return lookUp(m, everything, askAll)
	}
	return answer, err
}

func named(versions []string) []string {
	return slices.DeleteFunc(slices.Clone(versions), func(v string) bool { return v == "" })
}

func (m *lazyMapper) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	versions = named(versions)
	return lookUp(m, query{gk.Group, versions}, func(known *catalog) (*meta.RESTMapping, error) {
		return known.mapping(gk, versions)
	})
}

func (m *lazyMapper) RESTMappings(gk schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	versions = named(versions)
	return lookUp(m, query{gk.Group, versions}, func(known *catalog) ([]*meta.RESTMapping, error) {
		return known.mapper(gk.Group).RESTMappings(gk, versions...)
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
	return m.known.Load().mapper(r.Group).ResourceSingularizer(r.Resource)
}
