// Package config holds the settings that a manager hands to its controllers.
package config

import (
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/replica"
)

// Controller holds defaults for all controllers of a manager. A controller's
// own options take precedence.
type Controller struct {
	// SkipNameValidation lets controllers share a name, and with it their
	// metrics and log fields. The default is false.
	SkipNameValidation *bool

	// GroupKindConcurrency gives the number of workers by the kind that was
	// passed to the builder's For. Keys look like "ReplicaSet.apps".
	GroupKindConcurrency map[string]int

	// MaxConcurrentReconciles is the number of workers. The default is 1.
	MaxConcurrentReconciles int

	// CacheSyncTimeout is how long a controller waits for its sources before it
	// fails. The default is two minutes.
	CacheSyncTimeout time.Duration

	// RecoverPanic turns a reconciler's panic into an error. The default is true.
	RecoverPanic *bool

	// NeedLeaderElection keeps controllers idle on a replica that does not
	// lead. The default is true.
	NeedLeaderElection *bool

	// EnableWarmup says what controllers do while this replica waits to be
	// elected. Unset, they fill their caches and run no source or handler. If
	// true they also start their sources, and if false they do nothing.
	//
	// While it is unset, warming can't fail Start or delay the election, and a kind that
	// reconcilers only read is listed at its first read. A standby can't look into a source or a
	// Runnable of your own, so it then fills the cache of every source.Kind that was made before
	// Start. It stops those that are still unused a CacheSyncTimeout after the election.
	EnableWarmup *bool

	// UsePriorityQueue puts fresh changes ahead of the objects of the initial
	// list. The default is true.
	UsePriorityQueue *bool

	// Logger is the root of the controllers' loggers. The default is the
	// manager's logger.
	Logger logr.Logger

	// ReconciliationTimeout is the time limit on the context of each
	// reconcile. Zero means none.
	ReconciliationTimeout time.Duration

	// Hooks ties controllers to the manager, whose GetControllerOptions sets this field.
	// A wrapper of that method passes it on with the rest.
	Hooks replica.Host
}
