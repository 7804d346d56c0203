package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// operator is the manager under test, with what watches over it.
type operator struct {
	manager.Manager
	fail     func(error)
	journals []*journal

	reconciles, active atomic.Int64
	lastActive         atomic.Pointer[time.Time]
	firstContext       atomic.Pointer[context.Context] // of a reconcile
}

func newOperator(ctx context.Context, config *rest.Config, fail func(error)) (*operator, error) {
	mgr, err := manager.New(config, manager.Options{Scheme: testapi.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	o := &operator{Manager: mgr, fail: fail}
	for _, kind := range []client.Object{&testapi.Widget{}, &corev1.ConfigMap{}, &corev1.Pod{}, newSecretMetadata()} {
		informer, err := mgr.GetCache().GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		j := newJournal(kindOf(kind), fail)
		if _, err := informer.AddEventHandler(j); err != nil {
			return nil, err
		}
		o.journals = append(o.journals, j)
	}

	if _, err := mgr.GetCache().GetInformer(ctx, newWidgetMetadata("")); err != nil {
		return nil, err
	}

	r := reconcilers{Client: mgr.GetClient(), fail: fail}
	return o, addControllers(ctx, mgr, r, func(b *builder.Builder, name string, w work) error { return b.Complete(o.guard(name, w)) })
}

// work is a reconcile.
type work func(context.Context, client.ObjectKey) error

// addControllers leaves the last step of each to complete.
func addControllers(ctx context.Context, mgr manager.Manager, r reconcilers, complete func(_ *builder.Builder, name string, _ work) error) error {
	add := func(name string, w work, b *builder.Builder) error {
		return complete(b.Named(name).WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			CacheSyncTimeout:        patience,
			RateLimiter:             briefBackOff(),
		}), name, w)
	}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, byOwner, ownerName),
		mgr.GetFieldIndexer().IndexField(ctx, &testapi.Widget{}, byColor, color),
		add("parts", r.keepParts, builder.ControllerManagedBy(mgr).For(&testapi.Widget{}).Owns(&corev1.ConfigMap{})),
		add("census", r.keepCensus, builder.ControllerManagedBy(mgr).For(&corev1.Secret{}, builder.OnlyMetadata).
			Watches(&testapi.Widget{}, handler.EnqueueRequestsFromMapFunc(r.censusOf))),
		add("follower", r.follow, builder.ControllerManagedBy(mgr).For(&corev1.Pod{}).TrackReads()),
	)
}

// briefBackOff replaces the default, with which each check would wait as long again as its fault lasted.
func briefBackOff() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 3*time.Second)
}

// newLogger fails the run on a panic, which Vane would otherwise log and survive.
func newLogger(verbose bool, fail func(error)) logr.Logger {
	return funcr.New(func(name, line string) {
		if strings.Contains(strings.ToLower(line), "panic") {
			fail(fmt.Errorf("the operator logged: %s", line))
		}
		if verbose {
			fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), name, line)
		}
	}, funcr.Options{})
}

// guard fails the run if one key is reconciled twice at once.
func (o *operator) guard(name string, w work) reconcile.Func {
	var running sync.Map
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if _, twice := running.LoadOrStore(req, true); twice {
			o.fail(fmt.Errorf("the controller %s ran %s twice at once", name, req))
		}
		defer running.Delete(req)
		o.firstContext.CompareAndSwap(nil, &ctx)
		o.reconciles.Add(1)
		o.active.Add(1)
		defer func() {
			o.lastActive.Store(new(time.Now()))
			o.active.Add(-1)
		}()
		return reconcile.Result{}, w(ctx, req.NamespacedName)
	}
}

// resting reports whether a check is worth its cost. It proves nothing.
func (o *operator) resting() bool {
	last := o.lastActive.Load()
	return o.active.Load() == 0 && last != nil && time.Since(*last) > 300*time.Millisecond
}

func (o *operator) misheard(truth *snapshot) (problems []string) {
	for _, j := range o.journals {
		problems = append(problems, j.differences(truth)...)
	}
	return problems
}

func (o *operator) events() (total int) {
	for _, j := range o.journals {
		total += j.count()
	}
	return total
}
