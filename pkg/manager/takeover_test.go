package manager_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

func TestBlockedHandlerDoesNotKeepNamespacesFromOtherControllers(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first := w.join(func(p *peer) {
		shardedApps(p)
		blocked := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			<-ctx.Done()
			return nil
		})
		must(t, builder.ControllerManagedBy(p).For(&corev1.Secret{}).Watches(&corev1.ConfigMap{}, blocked).Sharded().Complete(logging("secrets")))
	})
	w.settle(first)
	second := w.join(func(p *peer) {
		shardedApps(p)
		must(t, builder.ControllerManagedBy(p).For(&corev1.Secret{}).Sharded().Complete(logging("secrets")))
	})
	w.settle(first, second)
	first.awaitCached("ConfigMap", len(w.names)/2)

	moving := w.of(second)[0]
	w.create(&corev1.ConfigMap{ObjectMeta: w.meta(moving, "later")})
	must(t, second.stop(t))
	first.awaitNote("apps ran " + moving + "/later")
}

func TestKindThatCanNotBeListedHoldsUpNamespacesOnlyForAWhile(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	var failing atomic.Bool
	faultproxy.New(w.config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if failing.Load() && strings.HasSuffix(req.URL.Path, "/secrets") {
			return faultproxy.Refuse(req, apierrors.NewServiceUnavailable("down").Status())
		}
		return server.RoundTrip(req)
	})
	first, second := w.two(func(p *peer) {
		patient := controller.Options{CacheSyncTimeout: time.Hour}
		must(t, p.configMaps().WithOptions(patient).Sharded().Complete(logging("apps")))
		must(t, builder.ControllerManagedBy(p).For(&corev1.Secret{}).WithOptions(patient).Sharded().Complete(logging("secrets")))
	}, func(o *manager.Options) { o.Controller.CacheSyncTimeout = time.Second })
	moving := w.of(second)[0]
	w.create(&corev1.ConfigMap{ObjectMeta: w.meta(moving, "later")})
	secret := w.secret(moving, "later")

	failing.Store(true)
	must(t, second.stop(t))
	first.awaitNote("apps ran " + moving + "/later")
	first.awaitNote("not listed all kinds")
	if err := first.GetClient().Get(t.Context(), client.ObjectKeyFromObject(secret), secret); apierrors.IsNotFound(err) {
		t.Errorf("a read of the kind that is missing gives %v", err)
	}
	failing.Store(false)
	first.awaitNote("secrets ran " + moving + "/later")
}

// The key of a deleted object is the one that no list brings back.
func TestReplicaThatJoinsAnewListsAgainAndRemembersDeletes(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	deleted := &corev1.ConfigMap{ObjectMeta: w.meta(w.names[0], "deleted")}
	w.create(deleted)
	p := w.join(func(p *peer) { must(t, p.configMaps().Sharded().Complete(p)) })
	p.awaitNote("saw deleted")
	testenv.Eventually(t, "a run of each app", func() bool { return len(p.noted("saw app old")) >= len(w.names) })
	must(t, w.client.Delete(t.Context(), deleted))
	p.awaitNote("saw deleted gone")

	must(t, w.client.Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: w.meta(w.names[0], leaseName+"-shards")}))
	testenv.Eventually(t, "another take-over", func() bool { return len(p.noted("Took over slots")) > 1 })
	p.awaitRun("saw deleted gone", "take over")
	testenv.Eventually(t, "two runs of each app", func() bool { return len(p.noted("saw app old")) >= 2*len(w.names) })
	p.awaitCached("ConfigMap", len(w.names))
	p.wantNoNote("app gone")
}
