package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/internal/wiring"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// NewTypedInFleet is [NewTyped] for a controller that works in every cluster of f, with one
// queue and one set of workers. Most programs call the builder's InFleet instead.
//
// Each source is started once for each cluster, with a context that names it, and its keys are
// that cluster's. A cluster's keys wait until its sources have synced, however long that takes. One that
// fails is reported, and started again.
//
// NewQueue can't be set, since such a queue couldn't tell clusters apart. So that a RateLimiter
// can, it gets each key with the cluster's name and a slash before the namespace.
//
// A RateLimiter needs keys of the type reconcile.Request. A channel's senders block while the fleet
// is empty, or while one cluster's handler is a whole buffer behind.
func NewTypedInFleet[request comparable](name string, mgr manager.Manager, f *fleet.Fleet, options TypedOptions[request]) (TypedController[request], error) {
	if nilable.IsNil(mgr) || f == nil {
		return nil, fmt.Errorf("controller %q needs a manager and a fleet", name)
	}
	defaults := mgr.GetControllerOptions()
	options.DefaultFromConfig(defaults)
	fc := &fleetController[request]{
		fleet: f, shares: shares[request]{slow: map[*branch[request]]struct{}{}},
		branches: map[string]*branch[request]{}, queues: map[schedule.Source]*link.Queue[fleetKey[request]]{},
		partIn: func(cluster.Cluster) wiring.Part[request] {
			return wiring.Part[request]{Reconciler: options.Reconciler}
		},
	}
	keyed, err := fleetOptions(name, options, reconcile.TypedFunc[fleetKey[request]](fc.reconcileIn))
	if err != nil {
		return nil, fmt.Errorf("controller %q: %w", name, err)
	}
	if fc.controller, err = newController(name, keyed); err != nil {
		return nil, err
	}
	fc.clusters = fc
	if err := fc.addTo(mgr, fc, defaults); err != nil {
		return nil, err
	}
	return fc, nil
}

// clusters is what a controller asks of the fleet whose keys it runs.
type clusters[key comparable] interface {
	Tenants() func(key) keyqueue.Tenant
	// Follow runs sources in each cluster, and StandBy fills their caches, until ctx ends.
	Follow(ctx context.Context)
	StandBy(ctx context.Context) error
	// ProcessIn is the controller's process, in the key's cluster.
	ProcessIn(context.Context, *schedule.Task[key], *hooks.Fence)
}

// fleetController is an ordinary controller whose keys also name a cluster. It has no sources
// of its own, and a branch in each cluster.
type fleetController[request comparable] struct {
	*controller[fleetKey[request]]
	fleet  *fleet.Fleet
	partIn func(cluster.Cluster) wiring.Part[request]

	// lock comes after a cluster's own, and before the scheduler's.
	lock     sync.Mutex
	watched  []*source.TypedSource[request] // pointers, since not all sources compare
	branches map[string]*branch[request]
	// queues has one for each watch. The clusters share it, since the scheduler and the
	// inspector keep something for each source.
	queues map[schedule.Source]*link.Queue[fleetKey[request]]
	shares[request]
}

// SetParts implements [wiring.FleetController].
func (fc *fleetController[request]) SetParts(partIn func(cluster.Cluster) wiring.Part[request]) {
	fc.partIn = partIn
}

// Watch starts src in each cluster, now and later. After an error, no later cluster waits for it.
func (fc *fleetController[request]) Watch(src source.TypedSource[request]) error {
	if src == nil {
		return fmt.Errorf("controller %q was asked to watch a nil source", fc.name)
	}
	if fc.isClosed() {
		return fmt.Errorf("controller %q has stopped, and can't watch %s", fc.name, describe(src))
	}
	added := &src
	fc.lock.Lock()
	fc.watched = append(fc.watched, added)
	running := slices.Collect(maps.Values(fc.branches))
	fc.lock.Unlock()

	var failures []error
	for _, b := range running {
		if err := b.sources.start(src); err != nil {
			failures = append(failures, fmt.Errorf("cluster %q: %w", b.name, err))
		}
	}
	if len(failures) > 0 {
		fc.lock.Lock()
		defer fc.lock.Unlock()
		fc.watched = slices.DeleteFunc(fc.watched, func(other *source.TypedSource[request]) bool { return other == added })
	}
	return errors.Join(failures...)
}

// Reconcile calls the reconciler directly, in the cluster that ctx names.
func (fc *fleetController[request]) Reconcile(ctx context.Context, key request) (reconcile.Result, error) {
	return fc.controller.Reconcile(ctx, fleetKey[request]{fleet.ClusterName(ctx), key})
}

// reconcileIn is the reconciler of the controller underneath.
func (fc *fleetController[request]) reconcileIn(ctx context.Context, key fleetKey[request]) (reconcile.Result, error) {
	fc.lock.Lock()
	b := fc.branches[key.Cluster]
	synced := b != nil && b.synced
	fc.lock.Unlock()
	if !synced {
		return reconcile.Result{}, fmt.Errorf("controller %q is not running in the cluster %q", fc.name, key.Cluster)
	}
	result, err := b.reconciler.Reconcile(ctx, key.Key)
	if _, bound := hooks.MemberFrom(ctx); err != nil && bound == b.member && b.member.Life().Err() != nil && ctx.Done() != nil {
		<-ctx.Done() // The error may be the removal's, and the worker tells that by its context.
	}
	return result, err
}

func (fc *fleetController[request]) ProcessIn(ctx context.Context, task *schedule.Task[fleetKey[request]], fence *hooks.Fence) {
	fc.lock.Lock()
	b := fc.branches[task.Key.Cluster]
	open := b != nil && b.synced && !b.leaving && b.member.Life().Err() == nil
	if open {
		b.work.Add(1)
	}
	fc.lock.Unlock()
	if !open {
		fc.skip(task) // If the cluster comes back, so does each of its objects.
		return
	}
	defer b.work.Done()
	b.process(ctx, task, fence)
}

func (fc *fleetController[request]) Follow(ctx context.Context) {
	if slots := fc.shards.Load(); slots != nil {
		slots.onKeysLost(fc.keysLost)
	}
	fc.fleet.ForEach(ctx, fc.runBranch)
}

// keysLost tells the sources in each cluster which keys stay with this replica.
func (fc *fleetController[request]) keysLost(stays func(fleetKey[request]) bool) {
	forgetters := map[string][]func(func(request) bool){}
	fc.lock.Lock()
	for name, b := range fc.branches {
		forgetters[name] = b.forgetters
	}
	fc.lock.Unlock()
	for name, all := range forgetters {
		for _, forget := range all {
			forget(func(key request) bool { return stays(fleetKey[request]{name, key}) })
		}
	}
}

// sharedQueue returns the controller's queue for the sources of that description.
func (fc *fleetController[request]) sharedQueue(src *schedule.Source) *link.Queue[fleetKey[request]] {
	fc.lock.Lock()
	defer fc.lock.Unlock()
	if fc.queues[*src] == nil {
		fc.queues[*src] = fc.queueFor(src)
	}
	return fc.queues[*src]
}

func (fc *fleetController[request]) StandBy(ctx context.Context) error {
	fc.fleet.ForEach(ctx, func(ctx context.Context, c cluster.Cluster) {
		cold := fc.partIn(c).Sources
		for attempt := 0; ; attempt++ {
			if _, standing := fc.waitingFrom(0); !standing {
				return
			}
			cold = slices.DeleteFunc(cold, func(src source.TypedSource[request]) bool {
				own, visible := src.(replica.Source)
				if !visible {
					return true
				}
				done, _ := own.Warm(ctx) // The branch reports what fails, once this replica leads.
				return done
			})
			if len(cold) == 0 || !backoff.Sleep(ctx, warmRetries.Delay(attempt)) {
				return
			}
		}
	})
	return nil
}
