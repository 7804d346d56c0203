package controller

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/reconcile"
)

// fleetKey is a key in one cluster. Its fields, in this order, decide its slot in a Sharded
// controller, which must be the same in every release.
type fleetKey[request comparable] struct {
	Cluster string
	Key     request
}

func (k fleetKey[request]) name() schedule.Name {
	return schedule.Name{Cluster: k.Cluster, NamespacedName: objectOf(k.Key)}
}

func (k *fleetKey[request]) setName(name schedule.Name) (ok bool) {
	k.Cluster = name.Cluster
	k.Key, ok = keyNamed[request](schedule.Name{NamespacedName: name.NamespacedName})
	return ok
}

func (*fleetController[request]) Tenants() func(fleetKey[request]) keyqueue.Tenant {
	namespace := namespaceOf[request]()
	return func(key fleetKey[request]) keyqueue.Tenant {
		if namespace == nil {
			return keyqueue.Tenant{Cluster: key.Cluster}
		}
		return keyqueue.Tenant{Cluster: key.Cluster, Namespace: namespace(key.Key)}
	}
}

// fleetOptions returns o for keys that also name a cluster.
func fleetOptions[request comparable](
	name string, o TypedOptions[request], r reconcile.TypedReconciler[fleetKey[request]],
) (keyed TypedOptions[fleetKey[request]], _ error) {
	keyed = TypedOptions[fleetKey[request]]{
		SkipNameValidation: o.SkipNameValidation, MaxConcurrentReconciles: o.MaxConcurrentReconciles, CacheSyncTimeout: o.CacheSyncTimeout,
		RecoverPanic: o.RecoverPanic, NeedLeaderElection: o.NeedLeaderElection, Logger: o.Logger, UsePriorityQueue: o.UsePriorityQueue,
		EnableWarmup: o.EnableWarmup, ReconciliationTimeout: o.ReconciliationTimeout, DisableLoopDamping: o.DisableLoopDamping,
	}
	if o.Reconciler != nil {
		keyed.Reconciler = r
	}
	if o.NewQueue != nil {
		return keyed, errors.New("Options.NewQueue can't be used in a fleet, since that queue's keys would not say which cluster they are in")
	}
	if o.RateLimiter != nil {
		limiter, ok := o.RateLimiter.(workqueue.TypedRateLimiter[reconcile.Request])
		if !ok {
			return keyed, fmt.Errorf("in a fleet, Options.RateLimiter needs keys of the type reconcile.Request: it couldn't tell in which cluster a %s fails", reflect.TypeFor[request]())
		}
		keyed.RateLimiter = any(fleetLimiter{limiter}).(workqueue.TypedRateLimiter[fleetKey[request]])
	}
	logFor := o.LogConstructor
	if logFor == nil {
		logFor = defaultLogConstructor[request](name, o.Logger)
	}
	keyed.LogConstructor = func(key *fleetKey[request]) logr.Logger {
		if key == nil {
			return logFor(nil)
		}
		return logFor(&key.Key).WithValues("cluster", key.Cluster)
	}
	return keyed, nil
}

// fleetLimiter has the user's rate limiter count the failures of one name in each cluster apart.
type fleetLimiter struct {
	limiter workqueue.TypedRateLimiter[reconcile.Request]
}

func qualified(key fleetKey[reconcile.Request]) reconcile.Request {
	key.Key.Namespace = key.Cluster + "/" + key.Key.Namespace
	return key.Key
}

func (l fleetLimiter) When(key fleetKey[reconcile.Request]) time.Duration {
	return l.limiter.When(qualified(key))
}
func (l fleetLimiter) Forget(key fleetKey[reconcile.Request]) { l.limiter.Forget(qualified(key)) }
func (l fleetLimiter) NumRequeues(key fleetKey[reconcile.Request]) int {
	return l.limiter.NumRequeues(qualified(key))
}

// branchQueue is the queue of a fleet's controller as the sources in one cluster see it. A
// link.Queue around it takes the keys that they add.
type branchQueue[request comparable] struct {
	keyqueue.Interface[request] // nil: a source adds keys, and only the controller takes them or shuts the queue down

	all     keyqueue.Interface[fleetKey[request]]
	cluster string
}

func (q branchQueue[request]) Len() int           { return q.all.Len() }
func (q branchQueue[request]) ShuttingDown() bool { return q.all.ShuttingDown() }
func (q branchQueue[request]) Forget(key request) { q.all.Forget(fleetKey[request]{q.cluster, key}) }

func (q branchQueue[request]) NumRequeues(key request) int {
	return q.all.NumRequeues(fleetKey[request]{q.cluster, key})
}
