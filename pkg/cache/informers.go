package cache

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// informerCache is the set of informers behind a Cache.
type informerCache struct {
	host          string
	serverOfWatch func() (*listwatch.Server, error)
	scheme        *runtime.Scheme
	mapper        meta.RESTMapper
	settings      *settings
	selected      *informer.Namespaces // nil without a NamespaceSelector
	onWatchError  toolscache.WatchErrorHandlerWithContext
	failOnMissing bool

	started chan struct{}
	running sync.WaitGroup

	mu        sync.RWMutex
	ctx       context.Context // nil until Start
	views     map[viewKey]*view
	informers map[informerKey]*sharedInformer
	// optional has the views of builder.Optional, with the indexes that wait for their kind.
	optional map[viewKey]toolscache.Indexers
}

// viewKey is a kind as one Go type reads it.
type viewKey struct {
	kind   schema.GroupVersionKind
	goType reflect.Type
}

// informerKey is what views must have in common to share a watch.
type informerKey struct {
	kind schema.GroupVersionKind
	form raw.Form
	// transformed is the Go type that a transform gets, or nil without one.
	transformed reflect.Type
	// private marks an informer that has no views.
	private bool
}

type sharedInformer struct {
	*informer.Informer
	key   informerKey
	views int
	stop  context.CancelFunc // nil until it runs

	onWatchError atomic.Pointer[toolscache.WatchErrorHandlerWithContext] // points to nil for none
}

func (c *informerCache) newInformer(key informerKey, opts informer.Options) *sharedInformer {
	inf := &sharedInformer{key: key}
	inf.onWatchError.Store(&c.onWatchError)
	opts.OnError = inf.errorReporter(opts.Type)
	inf.Informer = informer.New(opts)
	return inf
}

func (c *informerCache) currentInformers() []*sharedInformer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.informers))
}

var _ informer.Group = (*informerCache)(nil)

// AllInformers serves the inspector and package faulttest.
func (c *informerCache) AllInformers() (all []*informer.Informer) {
	for _, inf := range c.currentInformers() {
		all = append(all, inf.Informer)
	}
	return all
}

func (c *informerCache) existingView(key viewKey) *view {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.views[key]
}

// viewOf returns the view for a kind and Go type, and starts its informer if need be.
func (c *informerCache) viewOf(key viewKey) (v *view, err error) {
	if v = c.existingView(key); v == nil {
		if v, err = c.addView(key); err != nil {
			return nil, err
		}
	}
	if v.addPostponed != nil {
		err = v.addPostponed()
	}
	return v, err
}

func (c *informerCache) addView(key viewKey) (*view, error) {
	if key.goType.Kind() != reflect.Pointer || key.goType.Elem().Kind() != reflect.Struct {
		return nil, fmt.Errorf("the cache can't read into %s, which is not a pointer to a struct", key.goType)
	}
	// This may ask the server, so other kinds must not wait for it.
	mapping, err := c.mapper.RESTMapping(key.kind.GroupKind(), key.kind.Version)
	if meta.IsNoMatchError(err) {
		return nil, err // unwrapped, since operators assert its type
	}
	if err != nil {
		return nil, fmt.Errorf("the cache can't find %s on the server: %w", key.kind.Kind, err)
	}
	t := decode.For(key.kind, reflect.New(key.goType.Elem()).Interface().(runtime.Object))
	opts, sharing, err := c.informerOptions(t, mapping)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if v := c.views[key]; v != nil {
		return v, nil
	}
	if c.ctx != nil && c.ctx.Err() != nil {
		return nil, fmt.Errorf("the cache has stopped, and has no informer for %s", key.kind.Kind)
	}
	inf := c.informers[sharing]
	if inf == nil {
		inf = c.newInformer(sharing, opts)
		c.informers[sharing] = inf
		if c.ctx != nil {
			c.run(inf)
		}
	}
	inf.views++
	v := &view{cache: c, view: inf.NewView(t), informer: inf, namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}
	if postponed := c.optional[key]; len(postponed) > 0 {
		c.optional[key] = toolscache.Indexers{}
		v.addPostponed = sync.OnceValue(func() error { return v.AddIndexers(postponed) })
	}
	c.views[key] = v
	return v, nil
}

func (c *informerCache) informerOptions(t *decode.Type, mapping *meta.RESTMapping) (informer.Options, informerKey, error) {
	key := informerKey{kind: t.Kind(), form: t.Form()}
	opts := c.reportingOptions(t)
	if c.settings.followsDefaultNamespaces(mapping) {
		opts.Namespaces = c.selected
	}
	configs, err := c.settings.configs(mapping)
	if err != nil {
		return opts, key, err
	}
	for _, namespace := range slices.Sorted(maps.Keys(configs)) {
		server, err := c.serverOfWatch()
		if err != nil {
			return opts, key, err
		}
		scope, err := configs[namespace].scope(listwatch.Endpoint{
			Server: server, Resource: mapping.Resource, Form: t.Form(),
			Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace, Namespace: namespace,
		})
		if err != nil {
			return opts, key, err
		}
		if scope.Transform != nil {
			key.transformed = t.GoType()
		}
		opts.Scopes = append(opts.Scopes, scope)
	}
	return opts, key, nil
}

// removeView closes a view, and stops its informer if no other view uses it.
func (c *informerCache) removeView(key viewKey) {
	c.mu.Lock()
	v := c.views[key]
	if v == nil {
		c.mu.Unlock()
		return
	}
	delete(c.views, key)
	if v.informer.views--; v.informer.views == 0 {
		delete(c.informers, v.informer.key)
		if v.informer.stop != nil {
			v.informer.stop()
		}
	}
	c.mu.Unlock()
	v.view.Close()
}
