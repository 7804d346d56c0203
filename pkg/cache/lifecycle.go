package cache

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
)

// New returns a cache of the server in config. It fills once it is started.
func New(config *rest.Config, opts Options) (Cache, error) {
	c, err := newCache(config, opts)
	if err != nil {
		return nil, fmt.Errorf("create a cache: %w", err)
	}
	return c, nil
}

func newCache(config *rest.Config, opts Options) (c *informerCache, err error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	if config = rest.CopyConfig(config); config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	if opts.HTTPClient == nil {
		if opts.HTTPClient, err = rest.HTTPClientFor(config); err != nil {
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
		host: config.Host, scheme: opts.Scheme, mapper: opts.Mapper,
		onWatchError: opts.DefaultWatchErrorHandler, failOnMissing: opts.ReaderFailOnMissingInformer,
		started: make(chan struct{}),
		views:   map[viewKey]*view{}, informers: map[informerKey]*sharedInformer{}, optional: map[viewKey]toolscache.Indexers{},
	}
	if c.serverOfWatch, err = connect(config, opts.HTTPClient); err != nil {
		return nil, err
	}
	if c.settings, err = newSettings(opts); err != nil {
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
	c.ctx = logr.NewContext(ctx, log.FromContext(ctx).WithName("cache"))
	for _, inf := range c.informers {
		c.run(inf)
	}
	close(c.started)
	c.mu.Unlock()

	runningCaches.add(c)
	defer runningCaches.remove(c)
	<-ctx.Done()
	// Whoever takes the lock after this sees that ctx has ended, and starts nothing.
	c.currentInformers()
	c.running.Wait()
	return nil
}

// NeedLeaderElection lets a manager run the cache on every replica.
func (*informerCache) NeedLeaderElection() bool { return false }

func (c *informerCache) run(inf *sharedInformer) {
	ctx, cancel := context.WithCancel(c.ctx)
	inf.stop = cancel
	c.running.Go(func() { inf.Run(ctx) })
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

// WaitForCacheSettled is WaitForCacheSync that doesn't wait for informers that have
// reported a failure, so that one stuck kind doesn't hold up a manager.
func (c *informerCache) WaitForCacheSettled(ctx context.Context) bool { return c.await(ctx, true) }

func (c *informerCache) await(ctx context.Context, orFailed bool) bool {
	if !c.hasStarted() {
		select {
		case <-c.started:
		case <-ctx.Done():
			return false
		}
	}
	for _, inf := range c.currentInformers() {
		if !inf.Await(ctx, orFailed) {
			return false
		}
	}
	return c.ctx.Err() == nil
}
