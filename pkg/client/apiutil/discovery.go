package apiutil

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"
)

// anyGroup stands for all groups. No real group can have this name.
const anyGroup = "*"

type lazyMapper struct {
	server *discovery.DiscoveryClient

	mu    sync.Mutex // orders the writers of known; never held during a request
	known atomic.Pointer[catalog]
}

// catalog is what has been discovered so far. It doesn't change once published.
type catalog struct {
	// resources has an entry, perhaps empty, for each group version that answered.
	resources map[schema.GroupVersion][]metav1.APIResource
	// order is the server's order of preference, as of the last list of groups.
	order []schema.GroupVersion
	// whole holds the groups of which every version has been asked for.
	whole  map[string]bool
	mapper meta.RESTMapper
}

// Reset forgets all that was discovered.
func (m *lazyMapper) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known.Store(&catalog{
		resources: map[schema.GroupVersion][]metav1.APIResource{},
		whole:     map[string]bool{},
		mapper:    restmapper.NewDiscoveryRESTMapper(nil),
	})
}

func (c *catalog) covers(group string, versions []string) bool {
	for _, version := range versions {
		if _, asked := c.resources[schema.GroupVersion{Group: group, Version: version}]; !asked {
			return false
		}
	}
	return len(versions) > 0 || c.whole[group]
}

// discover refreshes some versions of a group, or all if none is named. The
// catalog is usable also when part of that failed.
func (m *lazyMapper) discover(group string, versions []string) (*catalog, error) {
	var wanted, order []schema.GroupVersion
	for _, version := range versions {
		wanted = append(wanted, schema.GroupVersion{Group: group, Version: version})
	}
	if len(versions) == 0 {
		var err error
		if order, err = m.listVersions(); err != nil {
			return m.known.Load(), err
		}
		wanted = slices.DeleteFunc(slices.Clone(order), func(gv schema.GroupVersion) bool {
			return group != anyGroup && gv.Group != group
		})
	}

	found := map[schema.GroupVersion][]metav1.APIResource{}
	failed := ErrResourceDiscoveryFailed{}
	for _, gv := range wanted {
		switch list, err := m.server.ServerResourcesForGroupVersion(gv.String()); {
		case err == nil:
			found[gv] = list.APIResources
		case apierrors.IsNotFound(err):
			found[gv] = nil
		default:
			failed[gv] = err
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	next := *m.known.Load()
	next.resources = maps.Clone(next.resources)
	maps.Copy(next.resources, found)
	if len(versions) == 0 {
		next.order = order
		next.whole = maps.Clone(next.whole)
		next.whole[group] = len(failed) == 0
	}
	next.mapper = restmapper.NewDiscoveryRESTMapper(next.groups())
	m.known.Store(&next)
	if len(failed) > 0 {
		return &next, &failed
	}
	return &next, nil
}

// listVersions returns all group versions, each group's preferred one first.
func (m *lazyMapper) listVersions() ([]schema.GroupVersion, error) {
	list, err := m.server.ServerGroups()
	if apierrors.IsNotFound(err) {
		// Not wrapped, lest a caller conclude that its object is gone.
		return nil, fmt.Errorf("the server lists no API groups; is it a Kubernetes API server? It said: %s", err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("list the server's API groups: %w", err)
	}
	var order []schema.GroupVersion
	for _, group := range list.Groups {
		for _, v := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if gv := (schema.GroupVersion{Group: group.Name, Version: v.Version}); v.Version != "" && !slices.Contains(order, gv) {
				order = append(order, gv)
			}
		}
	}
	return order, nil
}

// groups arranges the catalog for client-go's mapper, in order of preference.
func (c *catalog) groups() []*restmapper.APIGroupResources {
	rank := func(gv schema.GroupVersion) int {
		if i := slices.Index(c.order, gv); i >= 0 {
			return i
		}
		return len(c.order)
	}
	var groups []*restmapper.APIGroupResources
	byName := map[string]*restmapper.APIGroupResources{}
	for _, gv := range slices.SortedFunc(maps.Keys(c.resources), func(a, b schema.GroupVersion) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
	}) {
		if len(c.resources[gv]) == 0 {
			continue
		}
		version := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		group := byName[gv.Group]
		if group == nil {
			group = &restmapper.APIGroupResources{
				Group:              metav1.APIGroup{Name: gv.Group, PreferredVersion: version},
				VersionedResources: map[string][]metav1.APIResource{},
			}
			byName[gv.Group] = group
			groups = append(groups, group)
		}
		group.Group.Versions = append(group.Group.Versions, version)
		group.VersionedResources[gv.Version] = c.resources[gv]
	}
	return groups
}

// ErrResourceDiscoveryFailed says why the server didn't describe some group versions.
type ErrResourceDiscoveryFailed map[schema.GroupVersion]error

// Error lists the group versions, each with its cause.
func (e *ErrResourceDiscoveryFailed) Error() string {
	causes := make([]string, 0, len(*e))
	for gv, err := range *e {
		causes = append(causes, fmt.Sprintf("%s: %v", gv, err))
	}
	slices.Sort(causes)
	return "discover the server's resources: " + strings.Join(causes, "; ")
}

// Unwrap returns the causes. A NotFound among them, which concerns an API and
// not an object, becomes an error that satisfies meta.IsNoMatchError.
func (e *ErrResourceDiscoveryFailed) Unwrap() []error {
	var causes []error
	for gv, err := range *e {
		if apierrors.IsNotFound(err) {
			causes = append(causes, &meta.NoResourceMatchError{PartialResource: gv.WithResource("")})
			continue
		}
		causes = append(causes, err)
	}
	return causes
}
