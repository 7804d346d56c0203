package cache_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// splitJournal notes of each event whether other replicas may miss it.
type splitJournal struct{ *journal }

func (j splitJournal) OnChange(e change.Event) { j.add(fmt.Sprint(informer.IsSplit(e))) }

func TestAKindCountsAsWholeElsewhereOnlyIfTheSetUpHasSaidSo(t *testing.T) {
	t.Parallel()
	for _, atSetUp := range []bool{true, false} {
		f := newFixture(t)
		f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
		cluster := hooks.NewCluster(f.config, hooks.Identity{}, nil)
		cluster.Share = &informer.Share{}
		f.build(cache.Options{Hooks: cluster})
		if !atSetUp {
			f.start()
		}
		f.cache.(hooks.Cache).KeepWhole(&corev1.ConfigMap{})
		if atSetUp {
			f.start()
		}
		f.informer(&corev1.ConfigMap{})
		if report := cluster.Informers()[0].Report(); report.Split || report.Objects != 1 {
			t.Errorf("an informer that came after KeepWhole is %+v", report)
		}
		events := splitJournal{&journal{}}
		_, err := f.informer(&corev1.ConfigMap{}).AddEventHandler(events)
		f.must(err)
		events.await(t, fmt.Sprint(!atSetUp))
	}
}

func TestAControllerThatIsNotShardedKeepsItsKindWholeBeforeItRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	mgr, err := manager.New(testenv.Config(t), manager.Options{
		LeaderElection: true, LeaderElectionID: "whole", LeaderElectionNamespace: f.namespace,
		ShardByNamespace: true, Metrics: metricsserver.Options{BindAddress: "0"},
	})
	f.must(err)
	c, err := controller.New("whole", mgr, controller.Options{
		EnableWarmup: new(false), SkipNameValidation: new(true),
		Reconciler: reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil }),
	})
	f.must(err)
	f.must(c.Watch(source.Kind(mgr.GetCache(), &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})))
	_, err = mgr.GetCache().GetInformer(t.Context(), &corev1.Secret{})
	f.must(err)
	if mgr.GetCache().(hooks.Cache).Informers()[0].Split() {
		t.Error("a standby's sharded controllers would get only their share of the kind")
	}
}
