package manager_test

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

// watchingSecrets has each Secret wake all apps.
func (w *tenants) watchingSecrets(p *peer) {
	must(w.t, p.configMaps().Named(w.id).Sharded().Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) (all []reconcile.Request) {
		for _, ns := range w.names {
			all = append(all, reconcile.Request{NamespacedName: keyNamed(ns, "app")})
		}
		return all
	})).Complete(logging("apps")))
}

func TestWakeUpForAnotherReplicaIsReported(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	in := &inspected{t: t, address: freeAddress()}
	first := w.join(w.watchingSecrets, func(o *manager.Options) { o.InspectBindAddress = in.address })
	w.settle(first)
	second := w.join(w.watchingSecrets)
	w.settle(first, second)

	own := w.of(first)
	shared := w.secret(own[0], "shared")
	first.awaitRun("apps ran "+own[1]+"/app", "create of Secret")
	w.touch(shared)
	lost := 2 * len(w.of(second))
	inspect(in, "overview", func(o api.Overview) bool { return o.Controllers[0].LostWakeUps["Secret"] == uint64(lost) })
	metrictest.Expect(t, float64(lost), "vane_shard_lost_wakeups_total", "controller="+w.id, "kind=Secret")

	reports := first.noted("A wake-up is lost")
	if len(reports) == 0 || len(reports) == lost {
		t.Fatalf("%d losses are reported as %q", lost, reports)
	}
	for _, part := range []string{`"eventKind"="Secret"`, own[0] + "/shared", w.of(second)[0] + "/app", "cache.ByObject{KeepWhole: true}"} {
		if !strings.Contains(reports[0], part) {
			t.Errorf("%s is missing in %s", part, reports[0])
		}
	}
}

func TestOneReplicaWarnsOfWakeUpsThatSeveralWouldLose(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	p := w.join(w.watchingSecrets)
	w.settle(p)
	w.secret(w.names[0], "shared")
	for _, ns := range w.names {
		p.awaitRun("apps ran "+ns+"/app", "of Secret")
	}
	if warnings := p.noted("KeepWhole"); len(warnings) != 1 || !strings.Contains(warnings[0], "Warning") {
		t.Errorf("want one warning, got %q", warnings)
	}
	if lost, _ := metrictest.Sum(t, "vane_shard_lost_wakeups_total", "controller="+w.id); lost > 0 {
		t.Errorf("%v wake-ups count as lost", lost)
	}
}

func TestKindThatIsKeptWholeWakesKeysEverywhere(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(w.watchingSecrets, func(o *manager.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {KeepWhole: true}}
	})
	w.touch(w.secret(w.names[0], "shared"))
	for _, p := range []*peer{first, second} {
		for _, ns := range w.of(p) {
			p.awaitRun("apps ran "+ns+"/app", "of Secret")
		}
		p.awaitCached("ConfigMap", len(w.names)/2)
		p.wantNoNote("wake-up")
	}
}

// The Secret may have changed while no replica had its namespace.
func TestObjectThatMovesHereWakesTheKeysThatWereHereBefore(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(w.watchingSecrets)
	own := w.of(first)
	w.secret(w.of(second)[0], "shared")
	second.awaitNote("A wake-up is lost")
	must(t, second.stop(t))
	for _, ns := range own {
		first.awaitRun("apps ran "+ns+"/app", "take over of Secret")
	}
}

func TestTrackedReadOfAnotherNamespaceWakesItsKey(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	shared := w.secret(w.names[0], "shared")
	first, second := w.two(func(p *peer) {
		must(t, p.configMaps().TrackReads().Sharded().Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if err := p.GetClient().Get(ctx, client.ObjectKeyFromObject(shared), &corev1.Secret{}); err != nil {
				return reconcile.Result{}, err
			}
			return logging("apps").Reconcile(ctx, req)
		})))
	})
	for _, cause := range []string{"take over", "update of Secret"} {
		for _, p := range []*peer{first, second} {
			for _, ns := range w.of(p) {
				p.awaitRun("apps ran "+ns+"/app", cause)
			}
			p.wantNoNote("wake-up")
		}
		w.touch(shared)
	}
}

func TestClusterScopedOwnerHearsOfChildrenInAllNamespaces(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	w.create(&rbacv1.ClusterRole{ObjectMeta: w.meta("", w.id)})
	first, second := w.two(func(p *peer) {
		must(t, builder.ControllerManagedBy(p).For(&rbacv1.ClusterRole{}).Owns(&corev1.Secret{}).Sharded().Complete(logging("roles")))
	})
	holder, other := first, second
	if !manager.OpenNamespaces(first.Manager).HasNamespace(w.id) {
		holder, other = second, first
	}
	for _, ns := range w.names {
		w.secret(ns, "child", ownedBy("rbac.authorization.k8s.io/v1", "ClusterRole", w.id))
		holder.awaitRun("roles ran /"+w.id, "create of Secret "+ns)
	}
	other.wantNoNote("create of Secret")
	other.wantNoNote("wake-up")
}

func TestNamespaceIsReconciledWhereItsObjectsAre(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(func(p *peer) {
		must(t, builder.ControllerManagedBy(p).For(&corev1.Namespace{}).Owns(&corev1.Secret{}).Sharded().Complete(logging("tenants")))
	})
	for _, p := range []*peer{first, second} {
		for _, ns := range w.of(p) {
			p.awaitRun("tenants ran /"+ns, "take over")
			w.secret(ns, "child", ownedBy("v1", "Namespace", ns))
			p.awaitRun("tenants ran /"+ns, "create of Secret "+ns)
		}
	}
	for _, p := range []*peer{first, second} {
		p.awaitCached("Secret", len(w.names)/2)
		p.wantNoNote("wake-up")
	}
}
