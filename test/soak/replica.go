package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const (
	// pulseTime is how long a pulse occupies its namespace. The next follows at once.
	pulseTime = 300 * time.Millisecond
	// probePause lies between a probe's visits.
	probePause = 300 * time.Millisecond
)

// replica is one manager with ShardByNamespace, on a network of its own. It has the operator's
// controllers and the pulse, all Sharded, and two probes.
type replica struct {
	manager.Manager
	name    string
	ledger  *ledger
	network *network
	// webhook reads outside any reconcile, and auditor in one of the leader's.
	webhook, auditor *probe

	cluster atomic.Pointer[hooks.Cluster] // set once it runs
	// crashed says that nothing it does counts any more.
	crashed atomic.Bool
	// stalling keeps its pulses in the tenants of even number from returning.
	stalling atomic.Bool
	cancel   context.CancelFunc
	exited   chan struct{}
}

// startReplica adds a replica to those that are live.
func (d *deployment) startReplica(ctx context.Context) (err error) {
	d.started++
	r := &replica{name: fmt.Sprintf("replica-%d", d.started), ledger: d.ledger, network: newNetwork(d.random.Uint64()), exited: make(chan struct{})}
	r.Manager, err = manager.New(r.network.carry(d.config), manager.Options{
		Scheme: testapi.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Logger: log.Log.WithName(r.name),
		Controller:     config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: patience},
		LeaderElection: true, LeaderElectionID: "soak", LeaderElectionNamespace: apart, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: new(10 * time.Second), RenewDeadline: new(8 * time.Second), RetryPeriod: new(time.Second),
		ShardByNamespace: true,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(r.addSharded(ctx), r.addProbes(ctx)); err != nil {
		return err
	}
	d.disturb(r)
	ctx, r.cancel = context.WithCancel(ctx)
	d.running.Go(func() {
		defer close(r.exited)
		// Its Pod would be restarted after a lost election, as when the server was away.
		if err := r.Start(ctx); err != nil && !strings.Contains(err.Error(), "leader election lost") {
			r.fail(fmt.Errorf("%s has failed: %w", r.name, err))
		}
	})
	d.live = append(d.live, r)
	return nil
}

func (r *replica) fail(err error) {
	if !r.crashed.Load() {
		r.ledger.fail(err)
	}
}

func (r *replica) addSharded(ctx context.Context) error {
	deletes := predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
		r.ledger.heardOfDelete(r.name, e.Object)
		return true
	}}
	complete := func(b *builder.Builder, name string, w work, result reconcile.Result) error {
		return b.Sharded().WithEventFilter(deletes).Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if r.crashed.Load() {
				return reconcile.Result{}, nil
			}
			defer r.ledger.begin(&turn{ctx, r.name, name, req.NamespacedName, time.Now()})()
			if err := w(ctx, req.NamespacedName); err != nil {
				return reconcile.Result{}, err
			}
			return result, nil
		}))
	}
	c := checkedReads{r.GetClient(), r}
	wrote := func(ctx context.Context, obj client.Object) {
		if r.hasItsKey(ctx) {
			r.ledger.wrote(r.name, obj)
		}
	}
	pulse := builder.ControllerManagedBy(r).Named("pulse").WithOptions(controller.Options{MaxConcurrentReconciles: 2 * firstTenants, RateLimiter: briefBackOff()}).
		For(&corev1.ConfigMap{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() == landmarkName })))
	return errors.Join(
		addControllers(ctx, r, reconcilers{Client: c, fail: r.fail, wrote: wrote}, func(b *builder.Builder, name string, w work) error {
			return complete(b, name, w, reconcile.Result{})
		}),
		complete(pulse, "pulse", r.pulse, reconcile.Result{RequeueAfter: time.Millisecond}),
	)
}

// pulse keeps a reconcile running in each namespace, so that a move can't overlap with its holder unseen.
func (r *replica) pulse(ctx context.Context, key client.ObjectKey) error {
	if err := r.GetClient().Get(ctx, key, &corev1.ConfigMap{}); apierrors.IsNotFound(err) {
		r.fail(fmt.Errorf("a reconcile on %s missed the landmark of %s", r.name, key.Namespace))
	}
	even := key.Namespace[len(key.Namespace)-1]%2 == 0
	for {
		if err := pause(ctx, pulseTime); err != nil || !even || !r.stalling.Load() {
			return err
		}
	}
}

// hasItsKey reports whether ctx is that of a reconcile whose key no other replica may have.
func (r *replica) hasItsKey(ctx context.Context) bool {
	return hooks.RunFrom(ctx).Running() && !fenced(ctx) && !r.crashed.Load()
}

func (r *replica) addProbes(ctx context.Context) error {
	newProbe := func(name string) *probe {
		return &probe{name: name + " of " + r.name, client: r.GetClient(), fail: r.fail, written: map[string]uint64{}}
	}
	r.webhook, r.auditor = newProbe("the webhook"), newProbe("the auditor")
	visit := func(ctx context.Context, p *probe) {
		if err := p.visit(ctx, rand.IntN(firstTenants)); err != nil {
			r.GetLogger().Info("A visit has failed", "by", p.name, "error", err)
		}
	}
	// The auditor has one key. That it watches Secrets keeps those whole.
	auditor := builder.ControllerManagedBy(r).Named("auditor").For(&corev1.Secret{}, builder.OnlyMetadata).
		WithEventFilter(predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetNamespace() == tenant(0) && obj.GetName() == colors[0] }))
	return errors.Join(
		r.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, landmarkKey, landmarkValue),
		auditor.Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			visit(ctx, r.auditor)
			return reconcile.Result{RequeueAfter: probePause}, nil
		})),
		r.Add(everywhere(func(ctx context.Context) {
			r.cluster.Store(hooks.ClusterFrom(ctx))
			for pause(ctx, probePause) == nil {
				visit(ctx, r.webhook)
			}
		})),
	)
}

// everywhere is a runnable that doesn't wait for the election.
type everywhere func(context.Context)

func (everywhere) NeedLeaderElection() bool { return false }

func (f everywhere) Start(ctx context.Context) error {
	f(ctx)
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// cached returns the number of objects in its informers, by kind.
func (r *replica) cached() map[string]int {
	counts := map[string]int{}
	if cluster := r.cluster.Load(); cluster != nil {
		for _, inf := range cluster.Informers() {
			counts[inf.Kind().Kind] += inf.Report().Objects
		}
	}
	return counts
}

// checkedReads tells the ledger what a replica's reconciles read.
type checkedReads struct {
	client.Client
	replica *replica
}

func (c checkedReads) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	asked := time.Now()
	err := c.Client.Get(ctx, key, obj, opts...)
	if err == nil && c.replica.hasItsKey(ctx) {
		c.replica.ledger.read(c.replica.name, obj, asked)
	}
	return err
}

func (c checkedReads) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	asked := time.Now()
	err := c.Client.List(ctx, list, opts...)
	if err != nil || !c.replica.hasItsKey(ctx) {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		c.replica.ledger.read(c.replica.name, item.(client.Object), asked)
		return nil
	})
}
