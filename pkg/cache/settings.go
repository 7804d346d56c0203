package cache

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/pkg/client/apiutil"
)

const defaultSyncPeriod = 10 * time.Hour

// settings are Options, by kind.
type settings struct {
	defaults   Config
	namespaces map[string]Config
	byKind     map[schema.GroupVersionKind]ByObject
}

// newSettings asks the server for the scopes of kinds, if it may.
func newSettings(opts Options, mayAsk bool) (*settings, error) {
	s := &settings{
		defaults: Config{
			LabelSelector: opts.DefaultLabelSelector, FieldSelector: opts.DefaultFieldSelector, Transform: opts.DefaultTransform,
			UnsafeDisableDeepCopy: opts.DefaultUnsafeDisableDeepCopy, EnableWatchBookmarks: opts.DefaultEnableWatchBookmarks,
			SyncPeriod: opts.SyncPeriod,
		},
		namespaces: maps.Clone(opts.DefaultNamespaces),
		byKind:     map[schema.GroupVersionKind]ByObject{},
	}
	for obj, byObject := range opts.ByObject {
		kind, err := apiutil.GVKForObject(obj, opts.Scheme)
		if err != nil {
			return nil, fmt.Errorf("ByObject: %w", err)
		}
		if mayAsk && len(byObject.Namespaces) > 0 {
			// A kind that isn't known now is checked when it is first read.
			if namespaced, err := apiutil.IsGVKNamespaced(kind, opts.Mapper); err == nil && !namespaced {
				return nil, errClusterScoped(kind)
			}
		}
		byObject.Namespaces = maps.Clone(byObject.Namespaces)
		s.byKind[kind] = byObject
	}
	return s, nil
}

func errClusterScoped(kind schema.GroupVersionKind) error {
	return fmt.Errorf("ByObject: %s is cluster-scoped, so its Namespaces must be nil", kind.Kind)
}

// or fills the unset fields of c.
func (c Config) or(fallback Config) Config {
	if c.LabelSelector == nil {
		c.LabelSelector = fallback.LabelSelector
	}
	if c.FieldSelector == nil {
		c.FieldSelector = fallback.FieldSelector
	}
	if c.Transform == nil {
		c.Transform = fallback.Transform
	}
	c.UnsafeDisableDeepCopy = cmp.Or(c.UnsafeDisableDeepCopy, fallback.UnsafeDisableDeepCopy)
	c.EnableWatchBookmarks = cmp.Or(c.EnableWatchBookmarks, fallback.EnableWatchBookmarks)
	c.SyncPeriod = cmp.Or(c.SyncPeriod, fallback.SyncPeriod)
	return c
}

// followsDefaultNamespaces reports whether the cache's choice of namespaces holds for a kind.
func (s *settings) followsDefaultNamespaces(mapping *meta.RESTMapping) bool {
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace && s.byKind[mapping.GroupVersionKind].Namespaces == nil
}

// configs returns the settings of each partition of a kind, by namespace.
func (s *settings) configs(mapping *meta.RESTMapping) (map[string]Config, error) {
	byObject := s.byKind[mapping.GroupVersionKind]
	ofKind := Config{
		LabelSelector: byObject.Label, FieldSelector: byObject.Field, Transform: byObject.Transform,
		UnsafeDisableDeepCopy: byObject.UnsafeDisableDeepCopy, EnableWatchBookmarks: byObject.EnableWatchBookmarks,
		SyncPeriod: byObject.SyncPeriod,
	}
	namespaces := byObject.Namespaces
	if s.followsDefaultNamespaces(mapping) {
		namespaces = s.namespaces
	} else if len(namespaces) > 0 && mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, errClusterScoped(mapping.GroupVersionKind)
	}
	if len(namespaces) == 0 {
		return map[string]Config{AllNamespaces: ofKind.or(s.defaults)}, nil
	}

	configs := map[string]Config{}
	for namespace := range namespaces {
		configs[namespace] = byObject.Namespaces[namespace].or(ofKind).or(s.namespaces[namespace]).or(s.defaults)
	}
	return configs, nil
}

// informerOptions returns the options of a kind's informer, and what a view must have in
// common with another to share it. children is as in viewKey.
func (c *informerCache) informerOptions(s *settings, t *decode.Type, mapping *meta.RESTMapping, children string) (informer.Options, informerKey, error) {
	key := informerKey{kind: t.Kind(), form: t.Form(), children: children}
	opts := informer.Options{Type: t, Resource: mapping.Resource.GroupResource(), OwnNamespacesOnly: true}
	configs, err := s.configs(mapping)
	if err != nil {
		return opts, key, err
	}
	byName := s.byName(t.Kind())
	if children != "" {
		var shared bool
		if byName, shared, err = forChildren(configs, children, byName); err != nil {
			return opts, key, err
		} else if shared {
			key.children = ""
		}
	}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace && !s.byKind[t.Kind()].KeepWhole && !onlyNames(configs, byName) && !selectsElsewhere(children) {
		opts.Share = c.share
	}
	listed := slices.Sorted(maps.Keys(configs))
	for _, namespace := range listed {
		server, err := c.serverOfWatch()
		if err != nil {
			return opts, key, err
		}
		partition, err := configs[namespace].partition(listwatch.Endpoint{
			Server: server, Resource: mapping.Resource, Form: t.Form(), Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace,
		})
		if err != nil {
			return opts, key, err
		}
		partition.Selector.Namespace, partition.ByName = namespace, byName
		if namespace == AllNamespaces {
			partition.Selector.Fields = outside(listed[1:])
		}
		if partition.Transform != nil {
			key.transformed = t.GoType()
		}
		opts.Partitions = append(opts.Partitions, partition)
	}
	if c.selected != nil && s.followsDefaultNamespaces(mapping) {
		opts.Partitioner, opts.Partitions = c.selected.Partitioner(opts.Partitions[0]), nil
	}
	return opts, key, nil
}

// outside selects the objects of all namespaces but these. Its text is part of a partition's
// name in a hand-over, which is stored.
func outside(namespaces []string) fields.Selector {
	var terms []fields.Selector
	for _, namespace := range namespaces {
		terms = append(terms, fields.OneTermNotEqualSelector("metadata.namespace", namespace))
	}
	return fields.AndSelectors(terms...)
}

// partition returns the partition that c describes, on an endpoint that has no selectors yet.
func (c Config) partition(endpoint listwatch.Endpoint) (informer.PartitionConfig, error) {
	if err := (informer.Selector{Labels: c.LabelSelector, Fields: c.FieldSelector}).Check(); err != nil {
		return informer.PartitionConfig{}, fmt.Errorf("the cache can't use its selector for %s: %w", endpoint.Resource.Resource, err)
	}
	endpoint.Labels, endpoint.Fields = c.LabelSelector, c.FieldSelector
	partition := informer.PartitionConfig{
		Endpoint: endpoint,
		Reflector: reflector.Options{
			Streaming: clientfeatures.FeatureGates().Enabled(clientfeatures.WatchListClient),
			Bookmarks: ptr.Deref(c.EnableWatchBookmarks, true),
		},
		ShareObjects: ptr.Deref(c.UnsafeDisableDeepCopy, false),
		Resync:       ptr.Deref(c.SyncPeriod, defaultSyncPeriod),
	}
	if reflect.ValueOf(c.Transform).Pointer() == reflect.ValueOf(stripManagedFields).Pointer() {
		partition.StripManagedFields = true
	} else {
		partition.Transform = c.Transform
	}
	return partition, nil
}
