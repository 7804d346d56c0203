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
	"github.com/vane/vane/internal/cache/namespaces"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

// informerCache is the set of informers behind a Cache.
type informerCache struct {
	identity      *hooks.Identity
	clusterName   string // stays if a NewCache function changes the connection, unlike the identity's
	serverOfWatch func() (*listwatch.Server, error)
	scheme        *runtime.Scheme
	mapper        meta.RESTMapper
	settings      *settings
	selected      *namespaces.Selection // nil without a NamespaceSelector
	share         *informer.Share       // nil without ShardByNamespace
	onWatchError  toolscache.WatchErrorHandlerWithContext
	failOnMissing bool

	started chan struct{}
	running sync.WaitGroup
	absent  sync.Map // from the viewKey of a kind of child to its last absence

	mu        sync.RWMutex
	ctx       context.Context  // nil until Start
	clusters  []*hooks.Cluster // replaced, never changed in place
	views     map[viewKey]*view
	informers map[informerKey]*sharedInformer
	// optional has the views of builder.Optional.
	optional map[viewKey]bool
	// whole has the views of KeepWhole, which need not exist yet.
	whole map[viewKey]wholeNeed
	// postponed has the indexes that wait for their view.
	postponed map[viewKey]toolscache.Indexers
	// expected counts, by view, the sources that were made before Start and have not been seen since.
	expected map[viewKey]int
}

// viewKey is a kind as one Go type reads it.
type viewKey struct {
	kind   schema.GroupVersionKind
	goType reflect.Type
	// children is the selector of a [hooks.ChildRead], or childByName. It is empty for the program's own reads.
	children string
}

// informerKey is what views must have in common to share a watch.
type informerKey struct {
	kind schema.GroupVersionKind
	form raw.Form
	// transformed is the Go type that a transform gets, or nil without one.
	transformed reflect.Type
	children    string // as in viewKey
	// private marks an informer that has no views.
	private bool
}

type sharedInformer struct {
	*informer.Informer
	key   informerKey
	views int
	stop  context.CancelFunc // nil until it runs
	// unused says that Prefill has started it, and nobody has asked for it since.
	unused atomic.Bool

	onWatchError atomic.Pointer[toolscache.WatchErrorHandlerWithContext] // points to nil for none
}

// addInformer ties a new informer to the log and the metrics. It needs mu, once the cache is shared.
func (c *informerCache) addInformer(key informerKey, opts informer.Options) (_ *sharedInformer, err error) {
	inf := &sharedInformer{key: key}
	inf.onWatchError.Store(&c.onWatchError)
	opts.OnError = inf.errorReporter(c.clusterName, opts.Type)
	opts.Cluster = c.clusterName
	opts.OnUndecodable = func() { runningCaches.count(decodeErrors, c.clusterName, key.kind) }
	opts.OnPanic = func() { runningCaches.count(handlerPanics, c.clusterName, key.kind) }
	opts.OnServerRead = func() { runningCaches.count(serverReads, c.clusterName, key.kind) }
	opts.InHandler, opts.OnReadFailed = link.InHandler, link.ReadFailed
	if inf.Informer, err = informer.New(opts); err != nil {
		return nil, err
	}
	c.informers[key] = inf
	return inf, nil
}

func (c *informerCache) currentInformers() []*sharedInformer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.informers))
}

func (c *informerCache) Informers() (all []*informer.Informer) {
	for _, inf := range c.currentInformers() {
		all = append(all, inf.Informer)
	}
	return all
}

func (c *informerCache) existingView(key viewKey) *view {
	c.mu.RLock()
	defer c.mu.RUnlock()
	v := c.views[key]
	if v != nil && v.informer.unused.Load() {
		v.informer.unused.Store(false)
	}
	return v
}

// viewOf returns the view for a kind and Go type, and starts its informer if need be.
func (c *informerCache) viewOf(key viewKey) (v *view, err error) {
	if v = c.existingView(key); v == nil {
		if v, err = c.addView(key, false); err != nil {
			return nil, err
		}
	}
	return v, v.awaitIndexes()
}

func (v *view) awaitIndexes() error {
	if v.addPostponed == nil {
		return nil
	}
	return v.addPostponed()
}

// addView is called for a view that is wanted now, or by Prefill for one that may be.
func (c *informerCache) addView(key viewKey, prefill bool) (*view, error) {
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
	opts, sharing, err := c.informerOptions(c.settings, t, mapping, key.children)
	if err != nil {
		return nil, err
	}

	defer c.applyWhole(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	inf := c.informers[sharing]
	if inf != nil && !prefill {
		inf.unused.Store(false)
	}
	if v := c.views[key]; v != nil {
		return v, nil
	}
	if c.ctx != nil && c.ctx.Err() != nil {
		return nil, fmt.Errorf("the cache has stopped, and has no informer for %s", key.kind.Kind)
	}
	if inf == nil {
		if inf, err = c.addInformer(sharing, opts); err != nil {
			return nil, err
		}
		inf.unused.Store(prefill)
	}
	if c.optional[key] || key.children != "" {
		inf.AllowAbsence()
	}
	if c.ctx != nil && inf.stop == nil {
		c.run(inf)
	}
	inf.views++
	v := &view{cache: c, view: inf.NewView(t), informer: inf, namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}
	if postponed := c.postponed[key]; postponed != nil {
		delete(c.postponed, key)
		v.addPostponed = sync.OnceValue(func() error { return v.AddIndexers(postponed) })
	}
	c.views[key] = v
	return v, nil
}

// removeViews closes the views that match, and stops the informers that no other view uses.
func (c *informerCache) removeViews(match func(viewKey, *view) bool) {
	var removed []*view
	c.mu.Lock()
	for key, v := range c.views {
		if !match(key, v) {
			continue
		}
		delete(c.views, key)
		removed = append(removed, v)
		if v.informer.views--; v.informer.views == 0 {
			delete(c.informers, v.informer.key)
			if v.informer.stop != nil {
				v.informer.stop()
			}
		}
	}
	c.mu.Unlock()
	for _, v := range removed {
		v.view.Close()
	}
}
