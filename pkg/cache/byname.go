package cache

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
)

func (s *settings) byName(kind schema.GroupVersionKind) bool { return s.byKind[kind].ByName }

// selectsAll reports whether c has no selector that leaves anything out.
func (c Config) selectsAll() bool {
	return informer.Filter{Labels: c.LabelSelector, Fields: c.FieldSelector}.Empty()
}

// viewToWatch is viewOf for a handler or an index, to which single names are of no use.
func (c *informerCache) viewToWatch(key viewKey) (*view, error) {
	v, err := c.viewOf(key)
	if !c.settings.byName(key.kind) || err != nil && !meta.IsNoMatchError(err) {
		return v, err
	}
	// A kind that isn't installed yet is taken to be namespaced.
	mapping := &meta.RESTMapping{GroupVersionKind: key.kind, Scope: meta.RESTScopeNamespace}
	if err == nil && !v.namespaced {
		mapping.Scope = meta.RESTScopeRoot
	}
	configs, _ := c.settings.configs(mapping) // viewOf has had its error
	for _, config := range configs {
		if config.selectsAll() {
			return nil, fmt.Errorf("can't watch or index %s: %w. With TrackReads, a Get wakes its key when the object changes. "+
				"Or else add a Label to the kind's ByObject, to watch the objects that match", key.kind.Kind, informer.ErrOnlyNames)
		}
	}
	return v, err
}
