// Package controller runs a reconciler: sources add keys to a queue, and workers
// take them out. Most programs make their controllers with package builder.
//
// Workers start once all sources have synced. A key whose reconcile fails is retried
// with back-off, which the events of its own writes don't cut short. A key whose writes
// wake it without end is slowed and reported.
//
// A read with the reconcile's context shows each event that led to the reconcile, even if another
// informer delivered it. The event must come from an informer of Vane's, and not by a channel.
//
// The event of a key's own write is known as that only if the handler adds the key without a delay.
// With OnlyMetadata, a write outside the metadata must also have stated a resourceVersion.
//
// A goroutine may keep its reconcile's context. Its writes stay fenced, but once the reconcile has
// returned they no longer count as the key's own, and its reads aren't tracked.
package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/go-logr/logr"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// Controller is a [TypedController] for the usual keys.
type Controller = TypedController[reconcile.Request]

// TypedController reconciles the keys that its sources queue. It runs once.
type TypedController[request comparable] interface {
	// Reconcile calls the reconciler directly, past the queue, with the controller's
	// time limit and panic recovery.
	reconcile.TypedReconciler[request]

	// Watch adds a source. If the controller is running, the source starts at once.
	Watch(src source.TypedSource[request]) error

	// Start runs the controller until ctx ends. That cancels the running reconciles,
	// and it waits until they have returned. It fails if a source doesn't start or sync.
	// When it returns, the controller's event handlers and goroutines are gone, and its name is free.
	Start(ctx context.Context) error

	// GetLogger returns the logger for what concerns no single key.
	GetLogger() logr.Logger
}

// New is [NewTyped] for the usual keys.
func New(name string, mgr manager.Manager, options Options) (Controller, error) {
	return NewTyped(name, mgr, options)
}

// NewTyped returns a controller that mgr starts and stops. The name identifies it
// in logs and metrics, and must be unique in the process.
func NewTyped[request comparable](name string, mgr manager.Manager, options TypedOptions[request]) (TypedController[request], error) {
	if nilable.IsNil(mgr) {
		return nil, fmt.Errorf("controller %q needs a manager; NewUnmanaged makes one without", name)
	}
	defaults := mgr.GetControllerOptions()
	options.DefaultFromConfig(defaults)
	c, err := newController(name, options)
	if err != nil {
		return nil, err
	}
	if err := c.addTo(mgr, c, defaults); err != nil {
		return nil, err
	}
	return c, nil
}

// NewUnmanaged is [NewTypedUnmanaged] for the usual keys.
func NewUnmanaged(name string, options Options) (Controller, error) {
	return NewTypedUnmanaged(name, options)
}

// NewTypedUnmanaged returns a controller that the caller starts. Its name must be
// unique until it has stopped, and its metrics end with it.
//
// It doesn't wait for the election. It belongs to the leader if it is started with the context of
// one of the leader's runnables, or after Elected with a source on the manager's cache. It is then
// fenced and stops reconciling when the manager stops, which keeps the lease until its reconciles
// have returned. One whose NeedLeaderElection is false belongs to no leader.
func NewTypedUnmanaged[request comparable](name string, options TypedOptions[request]) (TypedController[request], error) {
	c, err := newController(name, options)
	if err != nil {
		return nil, err
	}
	return c, nil
}

type controller[request comparable] struct {
	name     string
	spanName string
	options  TypedOptions[request]
	managed  bool
	log      logr.Logger
	metrics  *controllerMetrics

	lifecycle[request]
	hosting
	children childTracking[request]
	clusters clusters[request]                   // nil outside a fleet
	shards   atomic.Pointer[slotFilter[request]] // nil unless it was started sharded

	replays link.Replays
}

func newController[request comparable](name string, options TypedOptions[request]) (*controller[request], error) {
	if name == "" {
		return nil, errors.New("a controller needs a name")
	}
	if !utf8.ValidString(name) {
		return nil, fmt.Errorf("controller name %q is not valid UTF-8", name)
	}
	if err := options.complete(); err != nil {
		return nil, fmt.Errorf("controller %q: %w", name, err)
	}
	if options.LogConstructor == nil {
		options.LogConstructor = defaultLogConstructor[request](name, options.Logger)
	}
	if err := names.claim(name, ptr.Deref(options.SkipNameValidation, false)); err != nil {
		return nil, err
	}
	return &controller[request]{
		name:     name,
		hosting:  hosting{made: time.Now()},
		spanName: "reconcile " + name,
		options:  options,
		log:      options.LogConstructor(nil),
		metrics:  newMetrics(name, options.MaxConcurrentReconciles),
	}, nil
}

func (c *controller[request]) GetLogger() logr.Logger { return c.log }

// NeedLeaderElection implements [manager.LeaderElectionRunnable].
func (c *controller[request]) NeedLeaderElection() bool {
	return !c.sharded && ptr.Deref(c.options.NeedLeaderElection, true)
}
