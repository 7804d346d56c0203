package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/log"
)

// Options configure a new client. All are optional.
type Options struct {
	// HTTPClient sends the requests. The default is made from the rest.Config.
	HTTPClient *http.Client
	// Scheme maps Go types to kinds. The default is client-go's.
	Scheme *runtime.Scheme
	// Mapper maps kinds to resources. The default discovers them as needed.
	Mapper meta.RESTMapper
	// Cache answers reads in place of the server.
	Cache *CacheOptions
	// DryRun, if true, makes every write a dry run.
	DryRun *bool
	// FieldOwner is the [FieldOwner] of writes that name none.
	FieldOwner string
	// FieldValidation is the [FieldValidation] of writes that name none.
	FieldValidation string
	// Log takes the client's own warnings, and the server's when a call's context has no
	// logger. The default is the root logger.
	Log logr.Logger
	// Hooks ties the client to the cluster or manager that makes it, which sets this
	// field. A NewClient function passes it on with the rest.
	Hooks *hooks.Cluster
}

// CacheOptions say which reads a cache answers.
type CacheOptions struct {
	// Reader is the cache. If it is nil, all reads go to the server.
	Reader Reader
	// DisableFor lists kinds that are always read from the server.
	DisableFor []Object
	// Unstructured sends reads of unstructured objects to the cache too.
	Unstructured bool
	// EnableReadYourWritesConsistency makes cached reads show this client's earlier
	// writes, without waiting for the watch. It is on unless set to false. It needs a Reader
	// that passes reads on, with their contexts, to a cache of Vane's for the same cluster.
	// Where that is not so, it is logged once, or is an error if this is set to true.
	//
	// Some writes still appear only with their event: one that timed out and commits later, a
	// create whose response was lost and which a webhook renamed, and one that a proxy has repeated
	// and the server then refused. The Events of the core group and of events.k8s.io count as two
	// kinds. A cache that has stopped shows no further writes.
	EnableReadYourWritesConsistency *bool
}

// NewClientFunc is the type of [New], for options that replace it.
type NewClientFunc func(config *rest.Config, options Options) (Client, error)

// New returns a client for the server in config. It sends no request yet.
//
// The server's warnings are logged, unless config has a warning handler.
func New(config *rest.Config, options Options) (Client, error) {
	c, err := newClient(config, options)
	if err != nil {
		return nil, err
	}
	return withDefaultsOf(options, c), nil
}

type client struct {
	config     *rest.Config
	httpClient *http.Client
	scheme     *runtime.Scheme
	mapper     meta.RESTMapper

	identity  *hooks.Identity
	cluster   *hooks.Cluster // may be nil
	cache     *cachedReads   // nil if there is none
	ownWrites *hooks.Writer  // nil if no cache is to be told of writes

	notFounds notFounds

	// resources maps each kind that has been used to its resource. Each has its own
	// endpoint, and so its own share of config.QPS.
	resources sync.Map
}

func newClient(config *rest.Config, options Options) (*client, error) {
	if config == nil {
		return nil, errors.New("must provide non-nil rest.Config to client.New")
	}
	c := &client{config: rest.CopyConfig(config), httpClient: options.HTTPClient, scheme: options.Scheme, mapper: options.Mapper}
	c.cluster, c.identity = options.Hooks, options.Hooks.Identify(config, options.HTTPClient)
	c.notFounds.log = options.Log
	if c.config.UserAgent == "" {
		c.config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	if c.config.WarningHandler == nil && c.config.WarningHandlerWithContext == nil {
		c.config.WarningHandlerWithContext = &warningLogger{fallback: options.Log}
	}
	if c.scheme == nil {
		c.scheme = clientgoscheme.Scheme
	}
	var err error
	if c.httpClient == nil {
		if c.httpClient, err = rest.HTTPClientFor(c.config); err != nil {
			return nil, fmt.Errorf("create a client: %w", err)
		}
	}
	if c.mapper == nil {
		if c.mapper, err = apiutil.NewDynamicRESTMapper(c.config, c.httpClient); err != nil {
			return nil, fmt.Errorf("create a client: %w", err)
		}
	}
	if options.Cache != nil && options.Cache.Reader != nil {
		if err := c.useCache(options); err != nil {
			return nil, fmt.Errorf("create a client: %w", err)
		}
	}
	return c, nil
}

func (c *client) Scheme() *runtime.Scheme     { return c.scheme }
func (c *client) RESTMapper() meta.RESTMapper { return c.mapper }

func (c *client) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return apiutil.GVKForObject(obj, c.scheme)
}

func (c *client) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	return apiutil.IsObjectNamespaced(obj, c.scheme, c.mapper)
}

type warningLogger struct {
	log.KubeAPIWarningLogger
	fallback logr.Logger
}

func (w *warningLogger) HandleWarningHeaderWithContext(ctx context.Context, code int, agent, message string) {
	if _, err := logr.FromContext(ctx); err != nil && !w.fallback.IsZero() {
		ctx = log.IntoContext(ctx, w.fallback)
	}
	w.KubeAPIWarningLogger.HandleWarningHeaderWithContext(ctx, code, agent, message)
}
