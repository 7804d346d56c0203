// Package fleet runs ordinary reconcilers in many clusters, which come and go while the
// manager runs.
//
//	f, err := fleet.New(mgr, fleet.Options{})
//	err = f.Add("eu-1", config)
//	err = ctrl.NewControllerManagedBy(mgr).InFleet(f).For(&Database{}).
//		Complete(&Reconciler{Client: f.Client()})
//
// Each cluster has a cache and connections of its own, and fails alone. Each controller has
// one queue and one set of workers for all clusters.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/manager"
)

const (
	defaultTimeout = 10 * time.Second
	// maxNameLength leaves room for a namespace and an object's name.
	maxNameLength = 512
)

// ErrUnknownCluster is wrapped by the error for a cluster that is not in the fleet, or has left it.
var ErrUnknownCluster = errors.New("it is not in the fleet")

// Options configure a Fleet. All are optional.
type Options struct {
	// Cluster adjusts the options of each cluster, such as those of its cache and its client.
	// It finds the cluster's Name and the manager's Scheme and Logger in them, and must not set
	// an HTTPClient. The manager's options for its own cache and client don't apply to the fleet.
	// Add calls it, so its calls may overlap.
	Cluster cluster.Option

	// Timeout limits each call of the fleet's clients, so that no cluster holds a worker for
	// long. The default is 10 seconds. It doesn't limit watches, or the lists that fill the cache.
	Timeout time.Duration

	// Secrets, if set, fills the fleet from kubeconfig Secrets. The manager's start then waits
	// for their list, until that fails or has taken Timeout.
	Secrets *Secrets
}

// Fleet is a changing set of named clusters. It is safe for concurrent use.
//
// It runs on every replica, and each replica must be given the same clusters under the same names.
type Fleet struct {
	mgr     manager.Manager
	options Options
	log     logr.Logger
	started chan struct{}
	secrets *secretWatch // nil without Options.Secrets
	scopes  sync.Map     // whether a schema.GroupKind is namespaced

	// changing orders all changes, and comes before mu.
	changing  sync.Mutex
	ctx       context.Context // nil until the manager starts the fleet
	running   sync.WaitGroup
	indexes   []index
	followers map[*follower]struct{}

	mu      sync.RWMutex
	members map[string]*member // written under both locks
}

// New returns an empty fleet, which mgr runs. The manager doesn't wait for any of its clusters.
func New(mgr manager.Manager, options Options) (*Fleet, error) {
	if nilable.IsNil(mgr) {
		return nil, errors.New("a fleet needs a manager")
	}
	if options.Timeout < 0 {
		return nil, fmt.Errorf("the fleet's Timeout is negative: %s", options.Timeout)
	}
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	f := &Fleet{
		mgr: mgr, options: options, log: mgr.GetLogger().WithName("fleet"),
		started: make(chan struct{}), followers: map[*follower]struct{}{}, members: map[string]*member{},
	}
	if options.Secrets != nil {
		var err error
		if f.secrets, err = newSecretWatch(f, *options.Secrets); err != nil {
			return nil, fmt.Errorf("the fleet's option Secrets: %w", err)
		}
	}
	if err := mgr.Add(runnable{mgr.GetCache(), f}); err != nil {
		return nil, fmt.Errorf("adding the fleet to the manager: %w", err)
	}
	return f, nil
}

// Add puts a cluster into the fleet, before or after the manager's start. It makes no request, so
// it succeeds for a cluster that is down.
//
// If the name is in the fleet, and config differs from its last only in credentials, the next
// requests use those, and the cache and the reconciles go on. With another address, certificate
// authority or limit, it is as after a Remove. After an error the fleet is as it was.
//
// Open watches keep the old credentials until they end, within ten minutes. A config with a Dial or
// a Proxy and no authority counts as another cluster. A new cluster with the address and authority
// of the old one does not: call Remove first. A config without QPS gets no client-side limit.
func (f *Fleet) Add(name string, config *rest.Config) error {
	err := errSecretName
	if !f.secrets.owns(name) {
		err = f.add(name, config)
	}
	if err != nil {
		return fmt.Errorf("adding the cluster %.600q to the fleet: %w", name, err)
	}
	return nil
}

func (f *Fleet) add(name string, config *rest.Config) error {
	switch {
	case name == "" || len(name) > maxNameLength || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("its name must be text of 1 to %d bytes, without control characters", maxNameLength)
	case config == nil:
		return errors.New("the *rest.Config is nil")
	case config.Host == "":
		return errors.New("the rest.Config has no Host") // client-go would take that for localhost
	}
	config = withDefaults(config)

	if rotated, err := f.rotate(name, config); rotated || err != nil {
		return err
	}
	m, err := f.newMember(name, config) // which runs the program's code, and so holds no lock
	if err != nil {
		return err
	}
	running, err := f.admit(m)
	if err != nil {
		m.release()
		return err
	}
	if running {
		<-m.started
	}
	return nil
}

// rotate reports whether that cluster is in the fleet and can go on with config.
func (f *Fleet) rotate(name string, config *rest.Config) (bool, error) {
	f.changing.Lock()
	defer f.changing.Unlock()
	if m := f.members[name]; m != nil && !f.stopping() && differOnlyInCredentials(m.GetConfig(), config) {
		return true, m.rotate(config)
	}
	return false, nil
}

// stopping needs the lock changing.
func (f *Fleet) stopping() bool { return f.ctx != nil && f.ctx.Err() != nil }

// admit puts m in the place of any other of its name. It starts m if the fleet is running.
func (f *Fleet) admit(m *member) (running bool, _ error) {
	f.changing.Lock()
	defer f.changing.Unlock()
	if f.stopping() {
		return false, errors.New("the manager is stopping or has stopped")
	}
	for _, index := range f.indexes {
		if err := index.addTo(m); err != nil {
			return false, err
		}
	}
	if f.ctx != nil {
		f.start(m)
	}
	f.mu.Lock()
	old := f.members[m.name]
	f.members[m.name] = m
	f.mu.Unlock()
	if old != nil {
		f.dismiss(old)
	}
	m.log.Info("A cluster has joined the fleet")
	for follower := range f.followers {
		follower.begin(m)
	}
	return f.ctx != nil, nil
}

// Remove takes a cluster out of the fleet, if it is there. That cancels its reconciles and drops
// its keys and its cache. No handler hears of a delete, and nothing in the cluster changes.
//
// Remove doesn't wait, so a reconcile may remove its own cluster.
// It leaves a cluster that comes from [Secrets] in place, and logs an error.
//
// The cluster's unwritten Events are dropped, and a new cluster of that name waits until the
// cancelled reconciles have returned. client-go keeps the settings and the last token of each
// distinct credential plugin for good.
func (f *Fleet) Remove(name string) {
	if f.secrets.owns(name) {
		f.log.Error(errSecretName, "Remove has no effect; delete the Secret or its label", "cluster", name)
		return
	}
	f.remove(name)
}

func (f *Fleet) remove(name string) {
	f.changing.Lock()
	defer f.changing.Unlock()
	if m := f.members[name]; m != nil {
		f.dismiss(m)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.members, name)
	}
}

// Cluster returns a cluster of the fleet, for its event recorders, mapper, config or cache. The
// result is of no more use once the cluster has been removed or replaced, so don't keep it.
// The manager's own recorders write to the manager's cluster.
func (f *Fleet) Cluster(name string) (cluster.Cluster, error) {
	m, err := f.member(name)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (f *Fleet) member(name string) (*member, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.members[name]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("cluster %q: %w", name, ErrUnknownCluster)
}

// currentMembers returns them sorted by name.
func (f *Fleet) currentMembers() []*member {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.SortedFunc(maps.Values(f.members), func(a, b *member) int { return strings.Compare(a.name, b.name) })
}

// Status is how one cluster of a fleet is doing.
type Status struct {
	Name string
	// Err is nil if the cluster answers promptly, its watches work, and every controller that
	// runs on this replica has synced with it.
	Err error
}

// Status returns that of each cluster, sorted by name. It makes no request.
//
// With [Secrets] it also has each Secret that is refused, and "*/*" while the Secrets can't be watched.
func (f *Fleet) Status() []Status {
	errs := f.failures()
	var all []Status
	for _, name := range slices.Sorted(maps.Keys(errs)) {
		all = append(all, Status{Name: name, Err: errs[name]})
	}
	return all
}

// failures has each name of the Status, with its error or nil.
func (f *Fleet) failures() map[string]error {
	errs := map[string]error{}
	for _, m := range f.currentMembers() {
		errs[m.name] = m.Err()
	}
	f.secrets.addFailures(errs)
	return errs
}

// ClusterName returns the cluster of the reconcile, or of the event handler, that was given ctx.
// Outside a fleet it is empty.
func ClusterName(ctx context.Context) string {
	name, _ := hooks.MemberFrom(ctx)
	return name
}

// WithClusterName returns a context in which [Fleet.Client] acts in that cluster. Use it outside
// a controller, as in the unit test of a reconciler.
func WithClusterName(ctx context.Context, name string) context.Context {
	return hooks.WithMemberName(ctx, name)
}
