package controller

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/reconcile"
)

const defaultCacheSyncTimeout = 2 * time.Minute

// Options is a [TypedOptions] for the usual keys.
type Options = TypedOptions[reconcile.Request]

// TypedOptions configures a controller. A field that is left unset takes its value
// from the manager's [config.Controller], if that has one.
type TypedOptions[request comparable] struct {
	// SkipNameValidation lets the controller share its name, and so its metrics,
	// with another of this process.
	SkipNameValidation *bool

	// MaxConcurrentReconciles is the number of workers, 1 by default. No two ever
	// have the same key.
	MaxConcurrentReconciles int

	// CacheSyncTimeout is how long Start waits for the sources before it fails.
	// The default is two minutes.
	CacheSyncTimeout time.Duration

	// RecoverPanic, true by default, treats a panic of the reconciler as an error.
	RecoverPanic *bool

	// NeedLeaderElection, true by default, runs the controller only on the leader.
	NeedLeaderElection *bool

	// Reconciler is called for each key.
	Reconciler reconcile.TypedReconciler[request]

	// RateLimiter gives the back-off of a failing key. By default that starts at 5 ms,
	// and doubles up to 1000 s.
	RateLimiter workqueue.TypedRateLimiter[request]

	// NewQueue, if set, makes the queue when the controller starts. The result alone orders
	// the keys, so namespaces take no turns, and priorities apply only if it is a queue.Queue.
	// Sources and handlers get a wrapper of the result, not the value itself.
	NewQueue func(controllerName string, rateLimiter workqueue.TypedRateLimiter[request]) workqueue.TypedRateLimitingInterface[request]

	// Logger is the root of the controller's loggers, unless LogConstructor is set.
	Logger logr.Logger

	// LogConstructor returns the logger for a key or, given nil, for the controller
	// itself. It is called only when a reconcile asks for its logger.
	LogConstructor func(request *request) logr.Logger

	// UsePriorityQueue, true by default, lets changes go before the keys of the initial
	// list, and namespaces take turns. If false, keys run in the order in which they became
	// ready, a timer outlasts earlier runs of its key, and the default RateLimiter is
	// client-go's, which also limits all retries together to 10 a second.
	//
	// Turns go by a string field called Namespace, in the key or in a struct that it holds without
	// a pointer. Each priority has its own turns.
	UsePriorityQueue *bool

	// EnableWarmup says what the controller does while the manager waits to be elected.
	// Unset, it fills the caches that it watches, and runs no source or handler. If true,
	// it starts its sources, so that the queue is full too. If false, it does nothing.
	EnableWarmup *bool

	// ReconciliationTimeout, if positive, is the time limit of each reconcile's context.
	ReconciliationTimeout time.Duration

	// DisableLoopDamping lets a key whose writes keep waking it run at full speed,
	// unreported. By default such a key is slowed after more than 1,024 runs that write.
	//
	// Only writes with the reconcile's context count, and only before it returns. A loop with
	// others is not found while a source of the key's events stays busy by itself. The warning
	// names fields only of kinds that the controller watches, and with OnlyMetadata only those
	// of the metadata. It has no field manager if a transform strips managedFields.
	DisableLoopDamping bool
}

// DefaultFromConfig fills the unset fields from a manager's settings.
func (o *TypedOptions[request]) DefaultFromConfig(config config.Controller) {
	if o.Logger.GetSink() == nil {
		o.Logger = config.Logger
	}
	if o.MaxConcurrentReconciles <= 0 {
		o.MaxConcurrentReconciles = config.MaxConcurrentReconciles
	}
	o.SkipNameValidation = cmp.Or(o.SkipNameValidation, config.SkipNameValidation)
	o.CacheSyncTimeout = cmp.Or(o.CacheSyncTimeout, config.CacheSyncTimeout)
	o.RecoverPanic = cmp.Or(o.RecoverPanic, config.RecoverPanic)
	o.NeedLeaderElection = cmp.Or(o.NeedLeaderElection, config.NeedLeaderElection)
	o.UsePriorityQueue = cmp.Or(o.UsePriorityQueue, config.UsePriorityQueue)
	o.EnableWarmup = cmp.Or(o.EnableWarmup, config.EnableWarmup)
	o.ReconciliationTimeout = cmp.Or(o.ReconciliationTimeout, config.ReconciliationTimeout)
}

// complete checks o and fills in the defaults that don't depend on a name.
func (o *TypedOptions[request]) complete() error {
	switch {
	case o.Reconciler == nil:
		return errors.New("Options.Reconciler is not set")
	case o.CacheSyncTimeout < 0:
		return fmt.Errorf("Options.CacheSyncTimeout is negative: %s", o.CacheSyncTimeout)
	case o.ReconciliationTimeout < 0:
		return fmt.Errorf("Options.ReconciliationTimeout is negative: %s", o.ReconciliationTimeout)
	}
	o.MaxConcurrentReconciles = max(o.MaxConcurrentReconciles, 1)
	o.CacheSyncTimeout = cmp.Or(o.CacheSyncTimeout, defaultCacheSyncTimeout)
	if o.RateLimiter == nil && !ptr.Deref(o.UsePriorityQueue, true) {
		o.RateLimiter = workqueue.DefaultTypedControllerRateLimiter[request]()
	}
	return nil
}
