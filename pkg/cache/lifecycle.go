package cache

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-logr/logr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
)

// New returns a cache of the server in config. It fills once it is started.
//
// A QPS in config limits the lists of each watch apart, or of each kind under NamespaceSelector.
// Unset, it limits nothing. A RateLimiter is shared by all.
func New(config *rest.Config, opts Options) (Cache, error) {
	c, err := newCache(config, opts)
	if err != nil {
		return nil, fmt.Errorf("create a cache: %w", err)
	}
	c.register(opts.Hooks)
	return c, nil
}

func newCache(config *rest.Config, opts Options) (c *informerCache, err error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	if opts.NewInformer != nil {
		return nil, errors.New("cache.Options.NewInformer is set, but Vane's cache stores compact bytes and can't run a client-go informer. " +
			"Unset it: selectors, DefaultTransform and DefaultWatchErrorHandler shape what is cached, rest.Config.Wrap sees the lists and watches, " +
			"source.Informer takes an informer of your own, and informertest.FakeInformers stands in for the cache in a test")
	}
	if config = rest.CopyConfig(config); config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	identity := opts.Hooks.Identify(config, opts.HTTPClient)
	if opts.HTTPClient == nil {
		if opts.HTTPClient, err = listwatch.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	if opts.Scheme == nil {
		opts.Scheme = clientgoscheme.Scheme
	}
	if opts.Mapper == nil {
		if opts.Mapper, err = apiutil.NewDynamicRESTMapper(config, opts.HTTPClient); err != nil {
			return nil, err
		}
	}
	c = &informerCache{
		identity: identity, clusterName: opts.Hooks.Name(), scheme: opts.Scheme, mapper: opts.Mapper,
		onWatchError: opts.DefaultWatchErrorHandler, failOnMissing: opts.ReaderFailOnMissingInformer,
		started: make(chan struct{}), expected: map[viewKey]int{},
		views: map[viewKey]*view{}, informers: map[informerKey]*sharedInformer{},
		optional: map[viewKey]bool{}, whole: map[viewKey]wholeNeed{}, postponed: map[viewKey]toolscache.Indexers{},
	}
	if opts.Hooks != nil {
		c.share = opts.Hooks.Share
	}
	if c.serverOfWatch, err = connect(config, opts.HTTPClient); err != nil {
		return nil, err
	}
	if c.settings, err = newSettings(opts, !identity.InFleet); err != nil {
		return nil, err
	}
	return c, c.selectNamespaces(opts)
}

func (c *informerCache) Start(ctx context.Context) error {
	c.mu.Lock()
	if c.ctx != nil {
		c.mu.Unlock()
		return errors.New("the cache was started already")
	}
	logger := log.FromContext(ctx).WithName("cache")
	if c.clusterName != "" {
		logger = logger.WithValues("cluster", c.clusterName)
	}
	c.ctx = logr.NewContext(ctx, logger)
	// Its own cluster knows by now which manager runs it.
	for _, cluster := range append(slices.Clip(c.clusters), hooks.ClusterFrom(ctx)) {
		c.register(cluster)
	}
	defer c.unregister()
	runningCaches.add(c)
	defer runningCaches.remove(c)
	for _, inf := range c.informers {
		c.run(inf)
	}
	close(c.started)
	c.mu.Unlock()

	<-ctx.Done()
	// Whoever takes the lock after this sees that ctx has ended, and starts nothing.
	c.currentInformers()
	c.running.Wait()
	return nil
}

// register adds the cache to a cluster, which may be nil, and to the managers that run that.
// It needs mu, once the cache is shared.
func (c *informerCache) register(with *hooks.Cluster) {
	for _, cluster := range with.AndOuter() {
		if !slices.Contains(c.clusters, cluster) {
			c.clusters = append(slices.Clip(c.clusters), cluster)
			cluster.Register(c)
		}
	}
}

func (c *informerCache) unregister() {
	for _, cluster := range c.Clusters() {
		cluster.Unregister(c)
	}
}

func (c *informerCache) Clusters() []*hooks.Cluster {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.clusters
}

func (c *informerCache) Started() <-chan struct{} { return c.started }

func (c *informerCache) Stopped() bool { return c.hasStarted() && c.ctx.Err() != nil }

func (c *informerCache) Identity() *hooks.Identity { return c.identity }

// NeedLeaderElection lets a manager run the cache on every replica.
func (*informerCache) NeedLeaderElection() bool { return false }

func (c *informerCache) run(inf *sharedInformer) {
	ctx, cancel := context.WithCancel(c.ctx)
	inf.stop = cancel
	c.running.Go(func() {
		if !inf.key.private {
			runningInformers.add(inf.Informer, c.identity)
			defer runningInformers.remove(inf.Informer)
		}
		inf.Run(ctx)
	})
}

func (c *informerCache) hasStarted() bool {
	select {
	case <-c.started:
		return true
	default:
		return false
	}
}

func (c *informerCache) WaitForCacheSync(ctx context.Context) bool { return c.await(ctx, false) }

func (c *informerCache) WaitUntilSyncedOrFailed(ctx context.Context) (failing bool) {
	return c.hasStarted() && c.await(ctx, true) && slices.ContainsFunc(c.currentInformers(), func(inf *sharedInformer) bool {
		return !toolscache.IsDone(inf.HasSyncedChecker())
	})
}

func (c *informerCache) await(ctx context.Context, orFailed bool) bool {
	if !c.hasStarted() {
		select {
		case <-c.started:
		case <-ctx.Done():
			return false
		}
	}
	for _, inf := range c.currentInformers() {
		if !inf.unused.Load() && !inf.Await(ctx, orFailed) {
			return false
		}
	}
	return c.ctx.Err() == nil
}

// connect returns what gives each watch its connection to the server.
//
// A QPS in config holds for each watch apart, so that kinds don't wait for each other's
// lists. Without one there is no limit: client-go's default of 5 a second would hold up
// the reads that check a write, and all the namespaces of a NamespaceSelector.
func connect(config *rest.Config, httpClient *http.Client) (func() (*listwatch.Server, error), error) {
	if config = rest.CopyConfig(config); config.QPS == 0 {
		config.QPS = -1
	}
	shared, err := listwatch.NewServer(config, httpClient)
	return func() (*listwatch.Server, error) {
		if config.QPS < 0 || config.RateLimiter != nil {
			return shared, nil
		}
		return listwatch.NewServer(config, httpClient)
	}, err
}
