package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/restmetrics"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/cluster"
)

// cacheStartWait is how long a cache is waited for whose wrapper has not started it.
const cacheStartWait = 5 * time.Second

var errStopped = errors.New("the manager has stopped")

// member is one cluster of a fleet. Users get it as a cluster.Cluster, and controllers as a [hooks.Member].
type member struct {
	cluster.Cluster
	*health

	fleet *Fleet
	name  string
	hooks *hooks.Cluster
	life  context.Context
	end   context.CancelCauseFunc
	// started is closed when its cache takes reads, or is no longer waited for.
	started chan struct{}
	// release lets the metrics of its host go.
	release func()

	config     atomic.Pointer[rest.Config] // the latest
	reconciles atomic.Int32                // that are running
}

var _ hooks.Member = (*member)(nil)

// newMember starts nothing, and makes no request.
func (f *Fleet) newMember(name string, config *rest.Config) (*member, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	connection, err := newConnection(config)
	if err != nil {
		return nil, err
	}
	m := &member{fleet: f, name: name, started: make(chan struct{})}
	m.health = newHealth(connection, server, f.options.Timeout, f.log.WithValues("cluster", name))
	m.config.Store(config)
	options, err := m.options()
	if err != nil {
		return nil, err
	}
	if m.Cluster, err = cluster.New(config, func(o *cluster.Options) { *o = options }); err != nil {
		return nil, err
	}
	m.life, m.end = context.WithCancelCause(context.Background())
	m.release = restmetrics.Hold(config)
	return m, nil
}

func (m *member) options() (cluster.Options, error) {
	f := m.fleet
	o := cluster.Options{
		Name: m.name, Scheme: f.mgr.GetScheme(), Logger: f.mgr.GetLogger().WithValues("cluster", m.name),
		MapperProvider: apiutil.NewDynamicRESTMapper, NewCache: cache.New,
	}
	if f.options.Cluster != nil {
		f.options.Cluster(&o)
	}
	switch {
	case o.HTTPClient != nil || o.Cache.HTTPClient != nil || o.Client.HTTPClient != nil:
		return o, errors.New("Options.Cluster has set an HTTPClient, but the fleet makes the connections; use the rest.Config's Wrap")
	case o.Name != m.name || o.Scheme != f.mgr.GetScheme():
		return o, errors.New("Options.Cluster has changed the Name or the Scheme, which must be the cluster's and the manager's")
	case o.MapperProvider == nil || o.NewCache == nil:
		return o, errors.New("Options.Cluster has set MapperProvider or NewCache to nil")
	}
	o.HTTPClient = &http.Client{Transport: m.connection, Timeout: m.GetConfig().Timeout}

	newMapper, newCache := o.MapperProvider, o.NewCache
	o.MapperProvider = func(config *rest.Config, _ *http.Client) (meta.RESTMapper, error) {
		// A mapper gets no context, and so no time limit from its caller.
		return newMapper(config, &http.Client{Transport: m.connection, Timeout: f.options.Timeout})
	}
	o.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		m.hooks, options.Hooks.Identity.InFleet = options.Hooks, true
		return newCache(config, options)
	}
	return o, nil
}

// run runs the cache and the probes, until the cluster is removed or the manager's ctx ends.
func (m *member) run(managers context.Context) {
	ctx, cancel := m.within(managers)
	defer cancel()
	var probing sync.WaitGroup
	probing.Go(func() {
		m.awaitCaches(ctx)
		m.monitor(ctx)
	})

	var flush hooks.LastSteps
	flush.Gather()
	if err := m.Cluster.Start(hooks.WithLastSteps(ctx, &flush)); err != nil {
		m.log.Error(err, "The cluster's cache has stopped; remove the cluster and add it again")
		m.Consult(func() error { return fmt.Errorf("its cache has stopped: %w", err) })
	}
	<-ctx.Done()
	probing.Wait()

	if m.life.Err() != nil {
		m.close()
		flush.Run(ctx) // which has ended, so Events that are left are logged and dropped
		return
	}
	hooks.Finally(managers, func(ctx context.Context) {
		flush.Run(ctx)
		m.connection.cut(errStopped) // A mapper's requests have no context that ends them.
		m.connection.restore()       // The program's clean-up may follow.
		m.release()
	})
}

// awaitCaches closes started.
func (m *member) awaitCaches(ctx context.Context) {
	defer close(m.started)
	ctx, cancel := context.WithTimeout(ctx, cacheStartWait)
	defer cancel()
	for _, c := range m.hooks.Caches() {
		select {
		case <-c.Started():
		case <-ctx.Done():
		}
	}
}

// close frees what is left of a cluster that has been removed, once its cache has stopped.
func (m *member) close() {
	m.connection.close(context.Cause(m.life))
	m.release()
}

// within returns a context that also ends when the cluster is removed.
func (m *member) within(parent context.Context) (context.Context, context.CancelFunc) {
	return hooks.Until(parent, m.life)
}

// rotate makes the next requests use config's credentials.
func (m *member) rotate(config *rest.Config) error {
	if err := m.connection.rotate(config); err != nil {
		return err
	}
	m.config.Store(config)
	m.log.V(1).Info("A cluster has new credentials")
	return nil
}

func (m *member) Name() string            { return m.name }
func (m *member) Life() context.Context   { return m.life }
func (m *member) GetConfig() *rest.Config { return m.config.Load() }

func (m *member) GetClient() client.Client { return &routedClient{fleet: m.fleet, choose: m.itself} }

func (m *member) GetAPIReader() client.Reader { return apiReader(m.itself) }

func (m *member) itself(context.Context) (*member, error) {
	if m.life.Err() != nil {
		return nil, fmt.Errorf("cluster %q has been removed: %w", m.name, ErrUnknownCluster)
	}
	return m, nil
}

func (m *member) Start(context.Context) error {
	return fmt.Errorf("cluster %q is run by its fleet, so don't start it or add it to a manager", m.name)
}

func (m *member) Enter() (exit func()) {
	m.reconciles.Add(1)
	return func() { m.reconciles.Add(-1) }
}

func (m *member) Err() error {
	failures, answers := m.troubles()
	if !answers {
		return errors.Join(failures...)
	}
	for _, inf := range m.hooks.Informers() {
		err := inf.Report().Err
		if err == nil || inf.Absent() && slices.ContainsFunc(inf.Partitions(), (*informer.Partition).Optional) {
			continue
		}
		if !slices.ContainsFunc(failures, func(known error) bool { return strings.Contains(known.Error(), err.Error()) }) {
			failures = append(failures, err)
		}
	}
	slices.SortFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(failures...)
}
