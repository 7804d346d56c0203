package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestRemovalCancelsReconcilesAndSendsNoDeletes(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	name, network := r.name+"-eu", newRelay(t, testenv.Config(t))
	tap := faultproxy.New(network.Config)
	admin := r.admin(testenv.Config(t))
	r.create(admin, r.configMap("a", ""), r.configMap("b", ""), r.configMap("c", ""))
	testenv.Must(t, r.Add(name, network.Config))
	var begun atomic.Int32
	blocked, afterwards := make(chan struct{}), make(chan error, 1)
	testenv.Must(t, r.controller().Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		if begun.Add(1) != 2 {
			return reconcile.Result{RequeueAfter: time.Hour}, nil
		}
		close(blocked)
		<-ctx.Done()
		afterwards <- r.Client().Create(context.WithoutCancel(ctx), r.configMap("late", ""))
		return reconcile.Result{}, fmt.Errorf("waiting: %w", ctx.Err())
	})))
	r.start()
	<-blocked

	r.Remove(name)
	if err := <-afterwards; !errors.Is(err, fleet.ErrUnknownCluster) {
		t.Errorf("a write after the removal has returned %v", err)
	}
	testenv.Eventually(t, "the cluster's connections, keys and series to go", func() bool {
		depth, _ := metrictest.Sum(t, "workqueue_depth", "name="+r.name)
		_, counted := metrictest.Sum(t, "vane_fleet_reconcile_total", "cluster="+name)
		_, cached := metrictest.Sum(t, "vane_cache_objects", "cluster="+name)
		return network.open() == 0 && depth == 0 && counted+cached == 0
	})
	if n := begun.Load(); n != 2 {
		t.Errorf("%d runs have begun, though the cluster left during the second", n)
	}
	if slices.ContainsFunc(tap.Requests(), func(req faultproxy.Request) bool { return req.Method != http.MethodGet }) {
		t.Errorf("the removal has written: %v", tap.Requests())
	}
	if lines := r.logged(`"error"=`); len(lines) > 0 {
		t.Errorf("the removal was logged as a failure: %v", lines)
	}
}

func TestAReconcileMayReplaceItsOwnCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	config := testenv.Config(t)
	r.create(r.join("eu", config), r.configMap("db", ""))
	var begun, running atomic.Int32
	testenv.Must(t, r.controller().WithOptions(controller.Options{MaxConcurrentReconciles: 2}).Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			t.Error("a key runs twice at once")
		}
		if begun.Add(1) > 5 {
			return nil
		}
		r.Remove("eu")
		if err := r.Add("eu", config); err != nil {
			t.Error(err)
		}
		err := r.Client().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
		if !errors.Is(err, fleet.ErrUnknownCluster) {
			t.Errorf("a reconcile of the old cluster has read the new one: %v", err)
		}
		return err
	})))
	r.start()
	r.awaitRuns("eu/db", 6)
	if lines := r.logged("Reconciler error"); len(lines) > 0 {
		t.Errorf("a removal was logged as a failure: %v", lines)
	}
}

func TestNewCredentialsKeepTheCacheAndTheReconciles(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	admin := r.admin(testenv.Config(t))
	r.grant(r.name)
	reader, writer := testenv.User(t, r.name), testenv.Config(t)
	tap := faultproxy.New(writer)
	r.create(admin, r.configMap("db", "paris"))
	testenv.Must(t, r.Add("eu", reader))
	refused, rotated := make(chan error, 1), make(chan struct{})
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		if req.Name != "db" {
			return nil
		}
		refused <- r.Client().Create(ctx, r.secret("db", "paris"))
		<-rotated
		return r.Client().Create(ctx, r.secret("db", "paris"))
	})))
	r.start()
	if err := <-refused; !apierrors.IsForbidden(err) {
		t.Errorf("with the first credentials, the write has returned %v", err)
	}

	testenv.Must(t, r.Add("eu", writer))
	close(rotated)
	r.awaitSecret(admin, "db", "paris")
	r.create(admin, r.configMap("later", ""))
	r.awaitRuns("eu/later", 1)
	if n := r.count("eu/db"); n != 1 {
		t.Errorf("db has run %d times", n)
	}
	for _, req := range tap.Requests() {
		if strings.HasSuffix(req.Path, "/configmaps") && (req.Query.Get("watch") == "" || req.Query.Has("sendInitialEvents")) {
			t.Errorf("the cache was filled again: %v", req)
		}
	}
	c, err := r.Cluster("eu")
	testenv.Must(t, err)
	if !slices.Equal(c.GetConfig().CertData, writer.CertData) {
		t.Error("GetConfig has the old credentials")
	}
}

func TestClustersTakeTurns(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	admin := r.join("a", testenv.Config(t))
	r.join("b", testenv.Config(t))
	const keys = 10
	for i := range keys {
		r.create(admin, r.configMap(fmt.Sprint("db-", i), ""))
	}
	queued := make(chan struct{})
	testenv.Must(t, r.controller().Complete(r.recording(func(context.Context, reconcile.Request) error {
		<-queued
		return nil
	})))
	r.start()
	r.awaitQueued(2*keys - 1)
	r.awaitStatus("a", "")
	r.awaitStatus("b", "")
	close(queued)
	testenv.Eventually(t, "all runs", func() bool { return len(r.allRuns()) == 2*keys })
	if runs := r.allRuns(); len(slices.CompactFunc(slices.Clone(runs), func(x, y string) bool { return x[0] == y[0] })) < 2*keys-2 {
		t.Errorf("the order is %v", runs)
	}
}

func TestARateLimiterCountsEachClustersFailuresApart(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.create(r.join("failing", testenv.Config(t)), r.configMap("db", ""))
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)
	testenv.Must(t, r.controller().WithOptions(controller.Options{RateLimiter: limiter}).Complete(r.recording(func(ctx context.Context, _ reconcile.Request) error {
		if fleet.ClusterName(ctx) == "failing" {
			return errors.New("not here")
		}
		return nil
	})))
	r.start()
	key := reconcile.Request{NamespacedName: r.key("db")}
	key.Namespace = "failing/" + key.Namespace
	testenv.Eventually(t, "the failure", func() bool { return limiter.NumRequeues(key) == 1 })

	r.create(r.join("working", testenv.Config(t)), r.configMap("later", ""))
	r.awaitRuns("working/db", 1)
	r.awaitRuns("working/later", 1)
	if n := limiter.NumRequeues(key); n != 1 {
		t.Errorf("after a success in another cluster, the key has %d failures", n)
	}
	r.Remove("failing")
	testenv.Eventually(t, "the limiter to forget the cluster", func() bool { return limiter.NumRequeues(key) == 0 })
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{Cluster: func(o *cluster.Options) {
		if o.Name == "own client" {
			o.HTTPClient = &http.Client{}
		}
	}})
	config := testenv.Config(t)
	testenv.Must(t, r.Add("eu", config))
	broken := rest.CopyConfig(config)
	broken.CertData = []byte("no certificate")
	_, negative := fleet.New(r.mgr, fleet.Options{Timeout: -1})
	_, mapping := r.Client().RESTMapper().RESTMapping(schema.GroupKind{Kind: "Pod"})
	newQueue := func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		return nil
	}

	for _, mistake := range []struct {
		err  error
		want string
	}{
		{negative, "Timeout is negative"},
		{r.Add("", config), "its name must be"},
		{r.Add("two\nlines", config), "its name must be"},
		{r.Add("us", nil), "Config is nil"},
		{r.Add("us", &rest.Config{}), "no Host"},
		{r.Add("eu", broken), "certificate"},
		{r.Add("own client", config), "has set an HTTPClient"},
		{r.Client().Create(t.Context(), r.configMap("db", "")), "names none"},
		{r.ClientFor("us").Create(t.Context(), r.configMap("db", "")), `cluster "us": it is not in the fleet`},
		{mapping, "use ClientFor"},
		{r.controller().WithOptions(controller.Options{NewQueue: newQueue}).Complete(r.recording(nil)), "NewQueue can't be used in a fleet"},
		{builder.ControllerManagedBy(r.mgr).InFleet(nil).For(&corev1.Pod{}).Complete(r.recording(nil)), "nil fleet"},
	} {
		if mistake.err == nil || !strings.Contains(mistake.err.Error(), mistake.want) {
			t.Errorf("got %v, want %q", mistake.err, mistake.want)
		}
	}
	if status := r.Status(); len(status) != 1 {
		t.Errorf("the fleet has %v", status)
	}
	testenv.Must(t, r.ClientFor("eu").Create(t.Context(), r.configMap("db", ""))) // with the credentials from before the mistake

	r.start()()
	if err := r.Add("us", config); err == nil || !strings.Contains(err.Error(), "has stopped") {
		t.Errorf("after the stop, Add has returned %v", err)
	}
}

func TestASourceThatIsAddedLateStartsInEachCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, fleet.Options{})
	r.join("eu", testenv.Config(t))
	c, err := controller.NewTypedInFleet(r.name, r.mgr, r.Fleet, controller.Options{Reconciler: r.recording(nil)})
	testenv.Must(t, err)
	r.start()
	<-r.mgr.Elected()

	testenv.Must(t, c.Watch(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{NamespacedName: r.key("from-" + fleet.ClusterName(ctx))})
		return nil
	})))
	r.awaitRuns("eu/from-eu", 1)
	r.join("us", testenv.Config(t))
	r.awaitRuns("us/from-us", 1)
	if runs := r.allRuns(); len(runs) != 2 {
		t.Errorf("the runs are %v", runs)
	}
}
