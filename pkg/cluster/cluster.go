// Package cluster bundles what it takes to work with one Kubernetes cluster: a
// cache, a client that reads from it, and event recorders.
//
// A manager is a Cluster. To work with a second one, make it with [New] and
// pass it to the manager's Add.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/recording"
	"github.com/vane/vane/internal/observe/restmetrics"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/recorder"
)

// Cluster gives access to one Kubernetes cluster. It is safe for concurrent use.
type Cluster interface {
	recorder.Provider

	// GetHTTPClient returns the authenticated client that carries the requests.
	GetHTTPClient() *http.Client

	// GetConfig returns the config that the cluster was made with.
	GetConfig() *rest.Config

	// GetCache returns the cache, which serves reads once Start runs.
	GetCache() cache.Cache

	// GetScheme returns the mapping between Go types and kinds.
	GetScheme() *runtime.Scheme

	// GetClient returns a client that reads from the cache and writes to the server.
	GetClient() client.Client

	// GetFieldIndexer returns what adds indexes to the cache.
	GetFieldIndexer() client.FieldIndexer

	// GetRESTMapper returns the mapping between kinds and resources.
	GetRESTMapper() meta.RESTMapper

	// GetAPIReader returns a reader that asks the server each time. It works
	// before Start.
	GetAPIReader() client.Reader

	// Start runs the cache until ctx ends, and then writes the events that are
	// left, for up to five seconds. Later ones are dropped. A manager that is
	// stopping does this for its clusters, once all else has stopped.
	Start(ctx context.Context) error
}

type cluster struct {
	hooks      *hooks.Cluster
	httpClient *http.Client
	scheme     *runtime.Scheme
	mapper     meta.RESTMapper
	cache      cache.Cache
	client     client.Client
	apiReader  client.Reader
	recorders  *recording.Recorders
	started    atomic.Bool
}

// New returns a Cluster for config. It starts nothing.
func New(config *rest.Config, opts ...Option) (Cluster, error) {
	if config == nil {
		return nil, errors.New("must specify Config: the *rest.Config is nil")
	}
	given := config
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	var o Options
	for _, apply := range opts {
		apply(&o)
	}
	identity := hooks.Identify(config, o.HTTPClient)
	identity.Name = o.Name
	if err := o.setDefaults(config); err != nil {
		return nil, err
	}

	c := &cluster{hooks: hooks.NewCluster(given, *identity, o.HTTPClient), httpClient: o.HTTPClient, scheme: o.Scheme}
	var err error
	if c.mapper, err = o.MapperProvider(config, o.HTTPClient); err != nil {
		return nil, fmt.Errorf("creating the REST mapper: %w", err)
	}
	if c.cache, err = o.NewCache(config, o.cacheOptions(c.hooks, c.mapper)); err != nil {
		return nil, fmt.Errorf("creating the cache: %w", err)
	}
	if c.client, err = o.NewClient(config, o.clientOptions(c.hooks, c.mapper, c.cache)); err != nil {
		return nil, fmt.Errorf("creating the client: %w", err)
	}
	direct := client.Options{HTTPClient: o.HTTPClient, Scheme: o.Scheme, Mapper: c.mapper, Hooks: c.hooks}
	if c.apiReader, err = client.New(config, direct); err != nil {
		return nil, fmt.Errorf("creating the API reader: %w", err)
	}
	if c.recorders, err = recording.New(config, o.HTTPClient, o.Scheme, o.EventBroadcaster, o.Logger.WithName("events")); err != nil {
		return nil, fmt.Errorf("creating the event recorders: %w", err)
	}
	if !c.hooks.Identity.InFleet {
		restmetrics.Hold(config) // for good, so that a fleet's cluster on the same host doesn't take its series along
	}
	return c, nil
}

func (c *cluster) GetHTTPClient() *http.Client          { return c.httpClient }
func (c *cluster) GetConfig() *rest.Config              { return c.hooks.Config }
func (c *cluster) GetCache() cache.Cache                { return c.cache }
func (c *cluster) GetScheme() *runtime.Scheme           { return c.scheme }
func (c *cluster) GetClient() client.Client             { return c.client }
func (c *cluster) GetFieldIndexer() client.FieldIndexer { return c.cache }
func (c *cluster) GetRESTMapper() meta.RESTMapper       { return c.mapper }
func (c *cluster) GetAPIReader() client.Reader          { return c.apiReader }

func (c *cluster) GetEventRecorderFor(name string) record.EventRecorder {
	return c.recorders.Core(name)
}

func (c *cluster) GetEventRecorder(name string) recorder.EventRecorder {
	return c.recorders.Recorder(name)
}

func (c *cluster) Start(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("the cluster was already started: it runs once, so add it to one manager only")
	}
	defer hooks.Finally(ctx, func(ctx context.Context) {
		c.recorders.Stop(ctx)
		closeIdleConnections(c.httpClient.Transport)
	})
	c.hooks.StartedWith(ctx)
	return c.cache.Start(hooks.WithCluster(ctx, c.hooks))
}

// closeIdleConnections reaches through client-go's wrappers to the pool. It
// leaves alone the process's default transport, and a wrapper that it cannot
// see through.
func closeIdleConnections(transport http.RoundTripper) {
	switch t := transport.(type) {
	case *http.Transport:
		if transport != http.DefaultTransport {
			t.CloseIdleConnections()
		}
	case utilnet.RoundTripperWrapper:
		closeIdleConnections(t.WrappedRoundTripper())
	}
}
