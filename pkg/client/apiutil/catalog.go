package apiutil

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"

	"github.com/vane/vane/internal/shrink"
)

// anyGroup stands for all groups. No real group can have this name.
const anyGroup = "*"

// A query names some versions of a group, or all if it names none.
type query struct {
	group    string
	versions []string
}

func (q query) inGroup(gv schema.GroupVersion) bool {
	return q.group == anyGroup || q.group == gv.Group
}

// A resource is kept once for all catalogs: each has all that its server serves, and most servers serve the same.
type resource = unique.Handle[resourceNames]

// resourceNames are what a mapping needs of a metav1.APIResource.
type resourceNames struct {
	plural, singular, kind string
	namespaced             bool
}

func (r resourceNames) isSubresource() bool { return strings.Contains(r.plural, "/") }

// resourcesIn leaves out subresources, which have no mapping, unless the version would then seem empty.
func resourcesIn(list *metav1.APIResourceList) (resources []resource) {
	for _, r := range list.APIResources {
		if names := (resourceNames{r.Name, r.SingularName, r.Kind, r.Namespaced}); !names.isSubresource() || len(resources) == 0 {
			resources = append(resources, unique.Make(names))
		}
	}
	return resources
}

// catalog is what has been discovered so far. It doesn't change once published.
type catalog struct {
	// rank has the versions in the last list of groups, by the server's preference. It is nil before the first.
	rank map[schema.GroupVersion]int
	// listedAt is the time of that list, and allListedAt that of the last one for all groups, as the first is.
	listedAt, allListedAt time.Time
	// stale has those of which that list said that they were down, and that haven't answered since.
	stale map[schema.GroupVersion]error
	// resources has an entry for each version that the server has described. Only a listed one's is empty.
	resources map[schema.GroupVersion][]resource

	mappers sync.Map // a group, or anyGroup, to its *sharedMapper
}

// versions returns the versions that q stands for. A search of all groups leaves out those that are down.
func (c *catalog) versions(q query) []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, version := range q.versions {
		all = append(all, schema.GroupVersion{Group: q.group, Version: version})
	}
	if len(all) > 0 {
		return all
	}
	all = slices.Collect(maps.Keys(c.rank))
	if q.group != anyGroup {
		all = slices.AppendSeq(all, maps.Keys(c.stale))
	}
	return slices.DeleteFunc(all, func(gv schema.GroupVersion) bool { return !q.inGroup(gv) })
}

// undescribed reports whether the list has a version for q whose resources are not known.
func (c *catalog) undescribed(q query) bool {
	return slices.ContainsFunc(c.versions(q), func(gv schema.GroupVersion) bool {
		_, described := c.resources[gv]
		return !described && c.isListed(gv)
	})
}

func (c *catalog) isListed(gv schema.GroupVersion) bool {
	_, listed := c.rank[gv]
	return listed
}

// covers reports whether a match for q can be trusted, since no better one is left to discover.
func (c *catalog) covers(q query) bool {
	if len(q.versions) == 0 {
		for gv := range c.resources {
			if q.inGroup(gv) && !c.isListed(gv) && c.stale[gv] == nil {
				return false // The list is outdated, and with it the order of the versions.
			}
		}
	}
	return !c.undescribed(q)
}

// listFits reports whether the list has q's group, and no version of it is known to have come or gone since.
func (c *catalog) listFits(q query) bool {
	versions := c.versions(q)
	return len(versions) > 0 && c.covers(q) && !slices.ContainsFunc(versions, func(gv schema.GroupVersion) bool {
		return c.isListed(gv) && len(c.resources[gv]) == 0
	})
}

// withList returns the catalog after a list of groups that was made for q. Only a group that
// was asked about loses anything: programs go on mapping the kinds of a CRD that has been deleted.
func (c *catalog) withList(q query, list *groupList) *catalog {
	next := &catalog{
		rank: list.rank, listedAt: list.at, allListedAt: c.allListedAt,
		stale: list.stale, resources: map[schema.GroupVersion][]resource{},
	}
	if q.group == anyGroup || c.rank == nil {
		next.allListedAt = list.at
	}
	for gv, resources := range c.resources {
		if next.isListed(gv) || len(resources) > 0 && (!q.inGroup(gv) || next.stale[gv] != nil) {
			next.resources[gv] = resources
		}
	}
	for gv, described := range list.resources {
		if q.inGroup(gv) || len(next.resources[gv]) == 0 {
			next.resources[gv] = resourcesIn(described)
		}
	}
	return next
}

// withResources returns the catalog after some versions have described themselves.
func (c *catalog) withResources(found map[schema.GroupVersion][]resource) *catalog {
	next := &catalog{
		rank: c.rank, listedAt: c.listedAt, allListedAt: c.allListedAt,
		stale: maps.Clone(c.stale), resources: map[schema.GroupVersion][]resource{},
	}
	maps.Copy(next.resources, c.resources)
	for gv, resources := range found {
		delete(next.stale, gv)
		next.resources[gv] = resources
		if len(resources) == 0 && !c.isListed(gv) {
			delete(next.resources, gv) // It may be installed later, and callers may name any number of versions.
		}
	}
	return next
}

// mapping answers the usual question, for a kind in its version, without client-go's mapper.
// That takes 1 kB for each resource of the group.
func (c *catalog) mapping(gk schema.GroupKind, versions []string) (*meta.RESTMapping, error) {
	if len(c.resources) == 0 {
		return nil, &meta.NoKindMatchError{GroupKind: gk, SearchedVersions: versions}
	}
	if len(versions) == 1 {
		kind := gk.WithVersion(versions[0])
		for _, handle := range slices.Backward(c.resources[kind.GroupVersion()]) { // client-go takes the last
			if r := handle.Value(); r.kind == kind.Kind && !r.isSubresource() {
				mapping := &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(r.plural), GroupVersionKind: kind, Scope: meta.RESTScopeRoot}
				if r.namespaced {
					mapping.Scope = meta.RESTScopeNamespace
				}
				return mapping, nil
			}
		}
	}
	return c.mapper(gk.Group).RESTMapping(gk, versions...)
}

// mapper returns client-go's mapper for a group, or for anyGroup. It tries each of its versions
// in every call, so it gets no more than it needs.
func (c *catalog) mapper(group string) meta.RESTMapper {
	mapper, ok := c.mappers.Load(group)
	if !ok {
		mapper, _ = c.mappers.LoadOrStore(group, mapperOf(c.groups(query{group: group})))
	}
	return mapper.(*sharedMapper)
}

// A sharedMapper never changes, and serves all catalogs that agree on its groups.
type sharedMapper struct{ meta.RESTMapper }

var sharedMappers shrink.Shared[[sha256.Size]byte, sharedMapper]

func mapperOf(groups []*restmapper.APIGroupResources) *sharedMapper {
	content, _ := json.Marshal(groups) // which has only strings and booleans
	return sharedMappers.Get(sha256.Sum256(content), func() *sharedMapper {
		return &sharedMapper{restmapper.NewDiscoveryRESTMapper(groups)}
	})
}

// groups arranges q's part of the catalog in order of preference.
func (c *catalog) groups(q query) []*restmapper.APIGroupResources {
	rank := func(gv schema.GroupVersion) int {
		if i, listed := c.rank[gv]; listed {
			return i
		}
		return math.MaxInt
	}
	var groups []*restmapper.APIGroupResources
	byName := map[string]*restmapper.APIGroupResources{}
	for _, gv := range slices.SortedFunc(maps.Keys(c.resources), func(a, b schema.GroupVersion) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
	}) {
		if !q.inGroup(gv) || len(c.resources[gv]) == 0 {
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
		for _, handle := range c.resources[gv] {
			r := handle.Value()
			group.VersionedResources[gv.Version] = append(group.VersionedResources[gv.Version],
				metav1.APIResource{Name: r.plural, SingularName: r.singular, Kind: r.kind, Namespaced: r.namespaced})
		}
	}
	return groups
}
