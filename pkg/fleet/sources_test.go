package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestAClusterSyncsThoughThatTakesLongerThanTheCacheSyncTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("far", testenv.Config(t)), r.configMap("db", ""), r.secret("a", ""), r.secret("b", ""))
	const timeout = 500 * time.Millisecond
	slowly := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		time.Sleep(timeout)
		return nil
	})
	testenv.Must(t, r.controller().Watches(&corev1.Secret{}, slowly).WithOptions(controller.Options{CacheSyncTimeout: timeout}).Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("far/db", 1)
	testenv.Eventually(t, "the delay to be logged", func() bool { return len(r.logged("CacheSyncTimeout", "far")) > 0 })
}

func TestStatusSaysWhyAClusterHasNotSynced(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	config := testenv.Config(t)
	tap := faultproxy.New(config)
	tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/configmaps") {
			return faultproxy.Refuse(req, metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: "etcd has no leader"})
		}
		return server.RoundTrip(req)
	})
	r.create(r.join("eu", config), r.configMap("db", ""))
	testenv.Must(t, r.controller().WithOptions(controller.Options{CacheSyncTimeout: time.Hour}).Complete(r.recording(nil)))
	r.start()
	r.awaitStatus("eu", "etcd has no leader")
	tap.Handle(nil)
	r.awaitRuns("eu/db", 1)
	r.awaitStatus("eu", "")
}

func TestASourceThatFailsCostsTheOthersNoEvent(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.join("eu", testenv.Config(t))
	r.join("us", testenv.Config(t))
	var mended atomic.Bool
	broken := source.Func(func(ctx context.Context, _ workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		if fleet.ClusterName(ctx) == "us" && !mended.Load() {
			return errors.New("not yet")
		}
		return nil
	})
	events := make(chan event.GenericEvent)
	testenv.Must(t, r.controller().WatchesRawSource(broken).WatchesRawSource(source.Channel(events, &handler.EnqueueRequestForObject{})).Complete(r.recording(nil)))
	r.start()
	testenv.Eventually(t, "some failures", func() bool { return len(r.logged("not yet", "us")) >= 4 })
	r.awaitStatus("us", "not yet")
	r.awaitStatus("eu", "")

	events <- event.GenericEvent{Object: r.configMap("once", "")}
	r.awaitRuns("eu/once", 1)
	if r.count("us/once") > 0 {
		t.Error("a key has run before its cluster's sources have synced")
	}
	mended.Store(true)
	r.awaitRuns("us/once", 1)
}

func TestAnEventWhoseHandlerMeetsAnOutageComesAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	network := newRelay(t, testenv.Config(t))
	network.set(resetting)
	testenv.Must(t, r.Add("down", network.Config))
	r.create(r.join("up", testenv.Config(t)), r.configMap("db", ""), r.secret("settings", ""))
	var failed atomic.Bool
	everything := handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ *corev1.Secret) (all []reconcile.Request) {
		var list corev1.ConfigMapList
		failed.CompareAndSwap(false, r.Client().List(ctx, &list) != nil)
		for _, item := range list.Items {
			all = append(all, reconcile.Request{NamespacedName: r.key(item.Name)})
		}
		return all
	})
	testenv.Must(t, builder.ControllerManagedBy(r.mgr).InFleet(r.Fleet).Named(r.name).
		WatchesRawSource(source.Kind(r.mgr.GetCache(), &corev1.Secret{}, everything)).Complete(r.recording(nil)))
	r.start()
	r.awaitRuns("up/db", 1)
	r.awaitStatus("down", "it can't be reached")
	testenv.Eventually(t, "the handler's failure", failed.Load)

	network.set(passing)
	r.awaitRuns("down/db", 1)
}

func TestAClusterIsNotReadyWhileItsPredecessorsReconcileRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("eu", testenv.Config(t)), r.configMap("db", ""))
	running, released := make(chan struct{}, 2), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	testenv.Must(t, r.controller().Complete(r.recording(func(context.Context, reconcile.Request) error {
		running <- struct{}{}
		<-released
		return nil
	})))
	r.start()
	<-running

	r.Remove("eu")
	r.join("eu", testenv.Config(t))
	r.awaitStatus("eu", "has not yet returned")
	release()
	r.awaitRuns("eu/db", 2)
	r.awaitStatus("eu", "")
}

func TestAnIndexThatIsRefusedKeepsOutNoLaterCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {ByName: true}}
	}})
	r.join("eu", testenv.Config(t))
	if err := r.IndexField(t.Context(), &corev1.Secret{}, "none", func(client.Object) []string { return nil }); err == nil {
		t.Error("a kind that is cached by name has got an index")
	}
	testenv.Must(t, r.Add("us", testenv.Config(t)))
}

func TestASourceThatWatchRefusesHoldsUpNoLaterCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("eu", testenv.Config(t)), r.configMap("db", ""))
	c, err := r.controller().Build(r.recording(nil))
	testenv.Must(t, err)
	r.start()
	r.awaitRuns("eu/db", 1)

	if err := c.Watch(source.Channel[client.Object](nil, &handler.EnqueueRequestForObject{})); err == nil {
		t.Fatal("a nil channel is watched")
	}
	r.join("us", testenv.Config(t))
	r.awaitRuns("us/db", 1)
}

func TestAHandlerThatBlocksInOneClusterHoldsUpNoSlots(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	blocked := make(chan struct{})
	block := sync.OnceFunc(func() { close(blocked) })
	replica := func() *rig {
		r := newReplica(t, namespace, fleet.Options{}, electing(namespace))
		r.join("eu", testenv.Config(t))
		testenv.Must(t, r.controller().Sharded().WithOptions(controller.Options{CacheSyncTimeout: time.Hour}).Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			if fleet.ClusterName(ctx) == "stuck" {
				block()
				<-ctx.Done()
			}
			return nil
		})).Complete(r.recording(nil)))
		return r
	}
	awaitTakeOvers := func(r *rig, n int) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint("take-over ", n), func() bool { return len(r.logged("Took over slots")) >= n })
	}
	first := replica()
	first.create(first.join("stuck", testenv.Config(t)), first.secret("any", ""))
	first.start()
	<-blocked
	awaitTakeOvers(first, 1)

	for round := range 2 {
		other := replica()
		stop := other.start()
		awaitTakeOvers(other, 1)
		stop()
		awaitTakeOvers(first, 2+round)
	}
}

func TestAClusterWhoseDiscoveryHangsDoesNotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Timeout: time.Hour})
	config := testenv.Config(t)
	var hanging atomic.Int32
	faultproxy.New(config).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Path != "/api" {
			return server.RoundTrip(req)
		}
		hanging.Add(1)
		defer hanging.Add(-1)
		<-req.Context().Done()
		return nil, req.Context().Err()
	})
	r.join("eu", config)
	testenv.Must(t, r.controller().Complete(r.recording(nil)))
	stop := r.start()
	testenv.Eventually(t, "the discovery", func() bool { return hanging.Load() > 0 })
	stop() // which fails after the GracefulShutdownTimeout
	testenv.Eventually(t, "the request to end", func() bool { return hanging.Load() == 0 })
}
