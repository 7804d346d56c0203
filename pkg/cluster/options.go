package cluster

import (
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
)

// Option changes the Options of [New].
type Option func(*Options)

// Options configure a Cluster. The zero value caches all namespaces.
//
// A write of one cluster's client shows at once in the cache of another of the same manager, if
// both reach one address in the same way. If they reach it in different ways, that cache asks its
// own server at the next read. With different addresses it waits for its watch.
type Options struct {
	// Name tells this cluster from others in logs, metrics and the inspector, and in the notes that
	// a leader leaves for its successor. Give each cluster one if several share an address.
	Name string

	// Scheme maps Go types to kinds. The default knows the built-in kinds only.
	Scheme *runtime.Scheme

	// MapperProvider makes the mapper from kinds to resources. The default
	// asks the server about a group when it is first needed.
	MapperProvider func(c *rest.Config, httpClient *http.Client) (meta.RESTMapper, error)

	// Logger defaults to log.Log.
	Logger logr.Logger

	// HTTPClient carries all requests. By default it is made from the config.
	HTTPClient *http.Client

	// Cache configures the cache. Its Scheme, Mapper and HTTPClient default to
	// the cluster's.
	Cache cache.Options

	// NewCache replaces cache.New. It is given Cache with its defaults.
	NewCache cache.NewCacheFunc

	// Client configures the client. Its Scheme, Mapper, HTTPClient, Log and
	// Cache.Reader default to the cluster's.
	Client client.Options

	// NewClient replaces client.New. It is given Client with its defaults.
	NewClient client.NewClientFunc

	// EventBroadcaster carries the core/v1 Events of GetEventRecorderFor, for
	// those who tune its spam filter.
	//
	// Deprecated: The cluster cannot shut down a broadcaster that it did not
	// make, so its goroutines outlive the cluster.
	EventBroadcaster record.EventBroadcaster
}

func (o *Options) setDefaults(config *rest.Config) error {
	if !utf8.ValidString(o.Name) {
		return fmt.Errorf("the cluster's Name %q is not valid UTF-8, which its metrics need", o.Name)
	}
	if o.Scheme == nil {
		o.Scheme = scheme.Scheme
	}
	if o.MapperProvider == nil {
		o.MapperProvider = apiutil.NewDynamicRESTMapper
	}
	if o.Logger.GetSink() == nil {
		o.Logger = log.Log
	}
	if o.NewCache == nil {
		o.NewCache = cache.New
	}
	if o.NewClient == nil {
		o.NewClient = client.New
	}
	if o.HTTPClient == nil {
		var err error
		if o.HTTPClient, err = listwatch.HTTPClientFor(config); err != nil {
			return fmt.Errorf("creating the HTTP client for %s: %w", config.Host, err)
		}
	}
	return nil
}

func (o *Options) cacheOptions(shared *hooks.Cluster, mapper meta.RESTMapper) cache.Options {
	opts := o.Cache
	opts.Hooks = shared
	if opts.Scheme == nil {
		opts.Scheme = o.Scheme
	}
	if opts.Mapper == nil {
		opts.Mapper = mapper
	}
	if opts.HTTPClient == nil {
		opts.HTTPClient = o.HTTPClient
	}
	return opts
}

func (o *Options) clientOptions(shared *hooks.Cluster, mapper meta.RESTMapper, reader client.Reader) client.Options {
	opts := o.Client
	opts.Hooks = shared
	if opts.Scheme == nil {
		opts.Scheme = o.Scheme
	}
	if opts.Mapper == nil {
		opts.Mapper = mapper
	}
	if opts.HTTPClient == nil {
		opts.HTTPClient = o.HTTPClient
	}
	if opts.Log.IsZero() {
		opts.Log = o.Logger
	}
	// A copy, because the caller may use the same options for another cluster.
	var reads client.CacheOptions
	if opts.Cache != nil {
		reads = *opts.Cache
	}
	if reads.Reader == nil {
		reads.Reader = reader
	}
	opts.Cache = &reads
	return opts
}
