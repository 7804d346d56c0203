package manager

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/log"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/webhook"
)

// BaseContextFunc returns the context from which runnables' contexts derive.
type BaseContextFunc func() context.Context

// Options configure a Manager. With the zero value it caches all namespaces,
// serves metrics on port 8080, and holds no election.
type Options struct {
	// Scheme maps Go types to kinds. The default knows the built-in kinds only.
	Scheme *runtime.Scheme

	// MapperProvider makes the mapper from kinds to resources. The default
	// asks the server about a group when it is first needed.
	MapperProvider func(c *rest.Config, httpClient *http.Client) (meta.RESTMapper, error)

	// Cache configures the cache. Its Scheme, Mapper and HTTPClient default to
	// the manager's.
	Cache cache.Options

	// NewCache replaces cache.New. It is given Cache with its defaults.
	NewCache cache.NewCacheFunc

	// Client configures the client. Its Scheme, Mapper, HTTPClient, Log and
	// Cache.Reader default to the manager's.
	Client client.Options

	// NewClient replaces client.New. It is given Client with its defaults.
	NewClient client.NewClientFunc

	// Logger defaults to log.Log.
	Logger logr.Logger

	// LeaderElection lets one replica at a time run controllers and other
	// leader work. The options down to RetryPeriod apply only with it.
	LeaderElection bool

	// LeaderElectionResourceLock is the kind of lock. Kubernetes has only
	// "leases" left, which is the default.
	LeaderElectionResourceLock string

	// LeaderElectionNamespace holds the Lease. In a Pod it defaults to the
	// Pod's namespace; elsewhere it is required.
	LeaderElectionNamespace string

	// LeaderElectionID names the Lease, and is required.
	LeaderElectionID string

	// LeaderElectionConfig reaches the cluster that holds the Lease. The
	// default is the manager's config.
	LeaderElectionConfig *rest.Config

	// LeaderElectionReleaseOnCancel gives the Lease up when the manager stops,
	// so that the next leader need not wait for it to run out. That happens
	// only after the runnables have returned; if they outlast
	// GracefulShutdownTimeout, the Lease is left to run out.
	LeaderElectionReleaseOnCancel bool

	// LeaderElectionLabels are put on the Lease while this replica holds it.
	LeaderElectionLabels map[string]string

	// LeaderElectionResourceLockInterface is a lock of your own. It replaces
	// the Lease that the options above describe; the timings below still apply.
	LeaderElectionResourceLockInterface resourcelock.Interface

	// LeaseDuration is how long other replicas wait, after the last renewal
	// that they saw, before they take over. The default is 15 seconds. If the
	// leader has Sharded controllers, a replica with others waits twice as long.
	LeaseDuration *time.Duration

	// RenewDeadline is how long the leader goes on after its last successful
	// renewal. It must be less than LeaseDuration. The default is 10 seconds.
	RenewDeadline *time.Duration

	// RetryPeriod is the time between renewals, and between a standby's looks
	// at the Lease. RenewDeadline must be more than 1.2 times as long. The
	// default is 2 seconds.
	RetryPeriod *time.Duration

	// ShardByNamespace has the replicas divide the namespaces. Each caches only its own, and
	// every Sharded controller reconciles the keys in those. It needs LeaderElection.
	//
	// A read of another replica's namespace, or of all, is answered by the API server. Cluster-scoped
	// kinds stay whole in every replica, and so do those that any other controller watches. A kind
	// whose events wake keys in other namespaces needs cache.ByObject.KeepWhole.
	//
	// A List from the server fetches all that its namespace and labels select, for each page. After
	// an election, the leader's reads outside Sharded controllers also go to the server until the
	// kind's watch has caught up: for a quiet kind up to a minute. With DefaultNamespaces or
	// NamespaceSelector, a replica keeps an idle watch for each namespace that it doesn't hold.
	// With a cache that isn't Vane's, only the reconciles are divided.
	ShardByNamespace bool

	// Metrics configures the metrics server.
	Metrics metricsserver.Options

	// HealthProbeBindAddress is where the probes are served, such as ":8081".
	// Empty or "0" turns them off.
	HealthProbeBindAddress string

	// ReadinessEndpointName is the readiness probe's path, "/readyz" by default.
	ReadinessEndpointName string

	// LivenessEndpointName is the liveness probe's path, "/healthz" by default.
	LivenessEndpointName string

	// PprofBindAddress is where /debug/pprof/ is served, without
	// authentication. Empty or "0" turns it off.
	PprofBindAddress string

	// InspectBindAddress is the loopback address of the inspector, a web page that shows
	// why each reconcile ran and what it did. If it is empty, the variable VANE_INSPECT
	// is used. The inspector is off if both are empty, or if this is "0".
	InspectBindAddress string

	// WebhookServer is what GetWebhookServer returns. The default is
	// webhook.NewServer with default options.
	WebhookServer webhook.Server

	// BaseContext supplies values to all runnables. If its context ends, the
	// manager stops as it does when Start's does.
	BaseContext BaseContextFunc

	// EventBroadcaster carries the core/v1 Events of GetEventRecorderFor, for
	// those who tune its spam filter.
	//
	// Deprecated: The manager cannot shut down a broadcaster that it did not
	// make, so its goroutines outlive the manager.
	EventBroadcaster record.EventBroadcaster

	// DrainTimeout is how long running reconciles may go on after a stop. The default
	// is zero: a stop cancels them at once. It must not be negative.
	//
	// In a drain the readiness probe fails, and no reconcile begins. The leader's work
	// is stopped, and the Lease given up, once the last reconcile has returned or the time is
	// over. Webhooks are served for the whole time, with the caches and the runnables of every
	// replica, so make it longer than a Service takes to drop a Pod. A lost lease ends a drain at once.
	//
	// A webhook.Server of your own type must end its connections itself. One that is wrapped in
	// another Runnable keeps the Lease and all runnables until the time is over.
	DrainTimeout time.Duration

	// GracefulShutdownTimeout is how long Start waits, on top of the DrainTimeout, for
	// runnables to return when it stops. The default is 30 seconds. Zero means not at
	// all, and a negative value without limit. After a lost election it never waits.
	GracefulShutdownTimeout *time.Duration

	// Controller holds defaults for the manager's controllers.
	Controller config.Controller
}

func (o *Options) setDefaults() {
	if o.Logger.GetSink() == nil {
		o.Logger = log.Log
	}
	if o.Controller.Logger.GetSink() == nil {
		o.Controller.Logger = o.Logger
	}
	if o.NewCache == nil {
		o.NewCache = cache.New
	}
	if o.BaseContext == nil {
		o.BaseContext = context.Background
	}
	o.LeaseDuration = cmp.Or(o.LeaseDuration, new(15*time.Second))
	o.RenewDeadline = cmp.Or(o.RenewDeadline, new(10*time.Second))
	o.RetryPeriod = cmp.Or(o.RetryPeriod, new(2*time.Second))
	o.GracefulShutdownTimeout = cmp.Or(o.GracefulShutdownTimeout, new(30*time.Second))
	o.ReadinessEndpointName = cmp.Or(o.ReadinessEndpointName, "/readyz")
	o.LivenessEndpointName = cmp.Or(o.LivenessEndpointName, "/healthz")
}

func (m *manager) applyToCluster(c *cluster.Options) {
	o := &m.opts
	c.Scheme = o.Scheme
	c.MapperProvider = o.MapperProvider
	c.Logger = o.Logger
	c.Cache = o.Cache
	c.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		m.hooks = opts.Hooks // the manager shares in what the cluster hands its cache
		if o.ShardByNamespace {
			m.hooks.Share = &informer.Share{}
		}
		return o.NewCache(config, opts)
	}
	c.Client, c.NewClient = o.Client, o.NewClient
	c.EventBroadcaster = o.EventBroadcaster //nolint:staticcheck // Deprecated, but still honoured.
}
