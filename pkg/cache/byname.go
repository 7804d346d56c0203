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

// onlyNames reports whether nothing but single names is watched.
func onlyNames(configs map[string]Config, byName bool) bool {
	for _, config := range configs {
		byName = byName && config.selectsAll()
	}
	return byName
}

// viewToWatch is viewOf for a handler or an index, to which single names are of no use.
func (c *informerCache) viewToWatch(key viewKey) (*view, error) {
	v, err := c.viewOf(key)
	if err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	// A kind that isn't installed yet is taken to be namespaced.
	var scope meta.RESTScope = meta.RESTScopeNamespace
	if err == nil && !v.namespaced {
		scope = meta.RESTScopeRoot
	}
	if refusal := c.checkWatchable(key.kind, scope); refusal != nil {
		return nil, refusal
	}
	return v, err
}

func (c *informerCache) checkWatchable(kind schema.GroupVersionKind, scope meta.RESTScope) error {
	if !c.settings.byName(kind) {
		return nil
	}
	configs, _ := c.settings.configs(&meta.RESTMapping{GroupVersionKind: kind, Scope: scope}) // viewOf reports the error
	for _, config := range configs {
		if config.selectsAll() {
			return fmt.Errorf("can't watch or index %s: %w. With TrackReads, a Get wakes its key when the object changes. "+
				"Or else add a Label to the kind's ByObject, to watch the objects that match", kind.Kind, informer.ErrOnlyNames)
		}
	}
	return nil
}
