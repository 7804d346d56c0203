// Package manager runs an operator: its caches, controllers and webhooks, the
// servers for probes and metrics, and the leader election.
//
// A manager starts its parts in this order:
//
//  1. the servers for probes, metrics and pprof, and the webhook server
//  2. the caches, until their informers have synced
//  3. the runnables that run on every replica
//  4. once elected, the controllers and the leader's other runnables
//
// It stops them in the order 3, 4, 2, 1, and then writes the events that are left.
// Stopping a controller cancels its running reconciles: see [Options.DrainTimeout].
package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/healthz"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/conversion"
)

// Manager holds what an operator's parts share, and runs them. It is safe for
// concurrent use, and runs once.
type Manager interface {
	cluster.Cluster

	// Add has the manager run a Runnable: on the leader only, unless it is a
	// cache, a cluster or a [LeaderElectionRunnable] that says otherwise. It
	// may be called until the manager begins to stop.
	Add(Runnable) error

	// Elected is closed when the leader's runnables have been started. Without
	// leader election, that is as soon as the caches are ready.
	// It stays closed when the leadership ends, so tie the leader's work to a runnable's context.
	Elected() <-chan struct{}

	// AddMetricsServerExtraHandler serves handler beside the metrics, behind
	// the same filter. Call it before Start.
	AddMetricsServerExtraHandler(path string, handler http.Handler) error

	// AddHealthzCheck adds a check to the liveness probe. Call it before Start.
	AddHealthzCheck(name string, check healthz.Checker) error

	// AddReadyzCheck adds a check to the readiness probe. Call it before Start.
	AddReadyzCheck(name string, check healthz.Checker) error

	// Start runs everything until ctx ends, a runnable fails or leadership is
	// lost, and returns an error in the last two cases. A stop cancels the running
	// reconciles at once, unless there is a DrainTimeout.
	//
	// After an error the process should exit: when leadership is lost or the
	// shutdown times out, Start returns while runnables may still be at work.
	Start(ctx context.Context) error

	// GetWebhookServer returns the webhook server. The manager runs it only if
	// this has been called.
	GetWebhookServer() webhook.Server

	// GetLogger returns the manager's logger.
	GetLogger() logr.Logger

	// GetControllerOptions returns the defaults for the manager's controllers.
	GetControllerOptions() config.Controller

	// GetConverterRegistry returns the converters of the conversion webhook.
	GetConverterRegistry() conversion.Registry
}

type manager struct {
	cluster.Cluster

	hooks         *hooks.Cluster
	host          *host
	opts          Options
	log           logr.Logger
	groups        [phaseCount]*group
	drain         *hooks.Drain // set by Start, if there is a DrainTimeout
	lastSteps     hooks.LastSteps
	election      *leadership
	probes        *probes
	metrics       metricsserver.Server // nil when turned off
	inspector     schedule.Observer    // nil when turned off
	converters    conversion.Registry
	webhookServer func() webhook.Server

	byNamespace *replica.CommonGroup // nil without ShardByNamespace

	// failed ends, with the error as its cause, when the first runnable fails.
	failed context.Context
	fail   context.CancelCauseFunc

	mu       sync.Mutex
	started  bool
	stopping bool
	caches   []cache.Cache              // those that are filled in the caches phase
	sharded  map[string]*sharding.Group // by the controller's name
}

// New returns a Manager for the cluster that config reaches. It binds the probe
// and pprof addresses, so that a conflict shows at once, but starts nothing.
func New(config *rest.Config, options Options) (Manager, error) {
	if options.DrainTimeout < 0 {
		return nil, fmt.Errorf("DrainTimeout is %s, and must not be negative: give the longest that a stop may wait, or zero to cancel at once", options.DrainTimeout)
	}
	options.setDefaults()
	m := &manager{opts: options, log: options.Logger, converters: conversion.NewRegistry()}
	m.host = &host{m: m}
	m.opts.Controller.Hooks = m.host
	c, err := cluster.New(config, m.applyToCluster)
	if err != nil {
		return nil, err
	}
	m.Cluster = c
	m.failed, m.fail = context.WithCancelCause(context.Background())
	m.webhookServer = sync.OnceValue(m.addWebhookServer)
	for p := range m.groups {
		m.groups[p] = newGroup(m.runnableFailed)
	}
	if m.election, err = newLeadership(c, &options); err != nil {
		return nil, fmt.Errorf("setting up leader election: %w", err)
	}
	if options.ShardByNamespace {
		if err := m.shardByNamespace(); err != nil {
			return nil, err
		}
	}
	if m.probes, err = newProbes(options.LivenessEndpointName, options.ReadinessEndpointName); err != nil {
		return nil, err
	}
	if options.DrainTimeout > 0 {
		m.probes.readiness.stopping = func() bool { return m.drain.Begun() }
	}
	if m.metrics, err = metricsserver.NewServer(options.Metrics, config, c.GetHTTPClient()); err != nil {
		return nil, err
	}
	if m.metrics != nil {
		m.groups[servers].add(taskFor(m.metrics))
	}
	if err := m.Add(c); err != nil {
		return nil, err
	}
	if m.host.Elects() && ptr.Deref(options.Controller.EnableWarmup, true) {
		m.host.OnEveryReplica("the standby's filling of caches", m.host.prefill)
	}
	if err := m.addInspector(); err != nil {
		return nil, err
	}
	if err := m.addDiagnosticServers(); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *manager) Add(r Runnable) error {
	if r == nil {
		return errors.New("cannot add a nil Runnable")
	}
	c, isController := r.(replica.Controller)
	if isController {
		if err := c.JoinHost(m.host, true); err != nil {
			return err
		}
	}
	p, filled := phaseOf(r), cacheOf(r)
	if p == leaderWork && !isController {
		m.host.opaque.Store(true)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopping {
		return fmt.Errorf("cannot add %T: the manager is stopping or has stopped", r)
	}
	if p == caches {
		m.caches = append(m.caches, filled)
	}
	if p == caches && m.started {
		// It may be too late to hold anything up, but a wrapper may act on this call.
		m.groups[p].add(task{name: fmt.Sprintf("the wait for %T", r), run: func(ctx context.Context) error {
			filled.WaitForCacheSync(ctx)
			return nil
		}})
	}
	t := taskFor(r)
	if w, ok := r.(warmer); ok {
		m.host.warmers.Add(1)
		m.host.OnEveryReplica("the warm-up of "+t.name, w.Warmup)
	}
	m.host.added.Add(1)
	m.groups[p].add(t)
	return nil
}

func (m *manager) AddMetricsServerExtraHandler(path string, handler http.Handler) error {
	return m.beforeStart("the metrics handler for "+path, func() error {
		if m.metrics == nil {
			m.log.Info("The metrics server is turned off, so this handler is not served", "path", path)
			return nil
		}
		return m.metrics.AddExtraHandler(path, handler)
	})
}

func (m *manager) AddHealthzCheck(name string, check healthz.Checker) error {
	return m.beforeStart("the liveness check "+name, func() error { return m.probes.liveness.add(name, check) })
}

func (m *manager) AddReadyzCheck(name string, check healthz.Checker) error {
	return m.beforeStart("the readiness check "+name, func() error { return m.probes.readiness.add(name, check) })
}

// beforeStart makes a change to something that the servers read without a lock.
func (m *manager) beforeStart(what string, change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.started {
		return fmt.Errorf("cannot add %s: the manager has already started", what)
	}
	return change()
}

func (m *manager) addWebhookServer() webhook.Server {
	server := m.opts.WebhookServer
	if server == nil {
		server = webhook.NewServer(webhook.Options{})
	}
	if err := m.Add(server); err != nil {
		m.log.Error(err, "The webhook server will not run")
	}
	return server
}

func (m *manager) Elected() <-chan struct{}                  { return m.election.elected }
func (m *manager) GetWebhookServer() webhook.Server          { return m.webhookServer() }
func (m *manager) GetLogger() logr.Logger                    { return m.log }
func (m *manager) GetControllerOptions() config.Controller   { return m.opts.Controller }
func (m *manager) GetConverterRegistry() conversion.Registry { return m.converters }
