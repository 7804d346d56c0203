package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

// electing returns the options of a replica whose lease never runs out.
func electing(namespace string) manager.Options {
	return manager.Options{
		LeaderElection: true, LeaderElectionID: "fleet", LeaderElectionNamespace: namespace, LeaderElectionReleaseOnCancel: true,
		LeaseDuration: new(time.Hour), RenewDeadline: new(30 * time.Minute), RetryPeriod: new(200 * time.Millisecond),
	}
}

func TestAStandbyHasEachClusterCachedAndReadsWhatTheLeaderWrote(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	leader, standby := newReplica(t, namespace, fleet.Options{}, electing(namespace)), newReplica(t, namespace, fleet.Options{}, electing(namespace))
	config := testenv.Config(t)
	tap := faultproxy.New(config)
	leader.create(leader.join("eu", testenv.Config(t)), leader.configMap("db", "first"))
	standby.join("eu", config)
	network := newRelay(t, testenv.Config(t))
	testenv.Must(t, standby.Add("gone", network.Config))

	testenv.Must(t, leader.controller().Complete(leader.recording(nil)))
	seen := make(chan string, 10)
	testenv.Must(t, standby.controller().Complete(standby.recording(func(ctx context.Context, req reconcile.Request) error {
		var db corev1.ConfigMap
		err := standby.Client().Get(ctx, req.NamespacedName, &db)
		if err == nil && fleet.ClusterName(ctx) == "eu" {
			seen <- db.Data["value"]
		}
		return err
	})))
	stopLeader := leader.start()
	leader.awaitRuns("eu/db", 1)
	standby.start()
	testenv.Eventually(t, "the standby's watch", func() bool { return tap.OpenWatches() > 0 })
	for _, name := range []string{"eu", "gone"} {
		testenv.Must(t, standby.ClientFor(name).Get(t.Context(), standby.key("db"), &corev1.ConfigMap{}))
	}

	defer tap.Hold("configmaps")()
	network.set(swallowing)
	testenv.Must(t, leader.ClientFor("eu").Update(t.Context(), leader.configMap("db", "second")))
	stopLeader()
	if value := <-seen; value != "second" {
		t.Errorf("the new leader has read %q", value)
	}
}

func TestALostLeaseFencesWritesInEveryCluster(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	r := newReplica(t, namespace, fleet.Options{}, electing(namespace))
	admin := r.join("eu", testenv.Config(t))
	r.create(admin, r.configMap("db", ""))
	running, refused := make(chan struct{}), make(chan error, 1)
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, _ reconcile.Request) error {
		close(running)
		<-ctx.Done()
		refused <- r.Client().Create(context.WithoutCancel(ctx), r.secret("late", ""))
		return nil
	})))
	stopped := make(chan error, 1)
	go func() { stopped <- r.mgr.Start(t.Context()) }()
	<-running

	lease := &coordinationv1.Lease{}
	lease.Name = "fleet"
	testenv.Must(t, admin.Patch(t.Context(), lease, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":"another"}}`))))
	if _, fenced := errors.AsType[*client.FencedError](<-refused); !fenced {
		t.Error("the write was not fenced")
	}
	if <-stopped == nil {
		t.Error("the manager has not noticed")
	}
}

func TestShardedReplicasDivideEachClustersKeysWhileOneClusterIsDown(t *testing.T) {
	t.Parallel()
	const keys = 20
	namespace := testenv.Namespace(t)
	var (
		mu   sync.Mutex
		last = map[string]int{} // by cluster/name, the replica of the last run
	)
	replica := func(number int) (*rig, *faultproxy.Tap) {
		r := newReplica(t, namespace, fleet.Options{}, electing(namespace))
		config := testenv.Config(t)
		tap := faultproxy.New(config)
		r.join("eu", testenv.Config(t))
		r.join("us", testenv.Config(t))
		r.join("ailing", config)
		testenv.Must(t, r.controller().Sharded().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
			mu.Lock()
			defer mu.Unlock()
			if name := fleet.ClusterName(ctx); name != "ailing" {
				last[name+"/"+req.Name] = number
			}
			return nil
		})))
		return r, tap
	}
	held := func(number int) sets.Set[string] {
		mu.Lock()
		defer mu.Unlock()
		runs := sets.New[string]()
		for run, by := range last {
			if by == number {
				runs.Insert(run)
			}
		}
		return runs
	}
	first, _ := replica(1)
	second, tap := replica(2)
	admin := first.admin(testenv.Config(t))
	for i := range keys {
		first.create(admin, first.configMap(strconv.Itoa(i), ""))
	}
	stopFirst := first.start()
	testenv.Eventually(t, "the first replica to run all keys", func() bool { return held(1).Len() == 2*keys })
	second.start()
	testenv.Eventually(t, "the second replica to get some in each cluster", func() bool {
		runs := fmt.Sprint(sets.List(held(2)))
		return strings.Contains(runs, "eu/") && strings.Contains(runs, "us/")
	})
	if held(1).Len() == 0 {
		t.Error("the second replica has taken all keys")
	}

	// The second replica can't catch up with this write, which must not keep it from the slots.
	second.awaitStatus("ailing", "")
	defer tap.Hold("configmaps")()
	tap.Handle(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errors.New("no route") })
	testenv.Must(t, first.ClientFor("ailing").Update(t.Context(), first.configMap("0", "changed")))
	stopFirst()
	testenv.Eventually(t, "the second replica to run all keys", func() bool { return held(2).Len() == 2*keys })
}

func TestWithShardByNamespaceOneReplicaHasANamespaceInAllClusters(t *testing.T) {
	t.Parallel()
	const keys = 20
	namespace := testenv.Namespace(t)
	options := electing(namespace)
	options.ShardByNamespace = true
	var replicas [2]*rig
	for i := range replicas {
		r := newReplica(t, namespace, fleet.Options{}, options)
		r.join("eu", testenv.Config(t))
		r.join("us", testenv.Config(t))
		testenv.Must(t, r.controller().Sharded().Complete(r.recording(nil)))
		replicas[i] = r
	}
	holder, other := replicas[0], replicas[1]
	admin := holder.admin(testenv.Config(t))
	stops := map[*rig]func(){holder: holder.start(), other: other.start()}
	testenv.Eventually(t, "both replicas to join", func() bool {
		var leases coordinationv1.LeaseList
		testenv.Must(t, admin.List(t.Context(), &leases))
		return len(leases.Items) == 4 // with the election's and the assignment's
	})
	for i := range keys {
		holder.create(admin, holder.configMap(strconv.Itoa(i), ""))
	}
	hasAll := func(r *rig) bool { return sets.New(r.allRuns()...).Len() == 2*keys }
	testenv.Eventually(t, "one replica to run all keys", func() bool { return hasAll(holder) || hasAll(other) })
	if hasAll(other) {
		holder, other = other, holder
	}
	if runs := other.allRuns(); len(runs) > 0 {
		t.Errorf("the other replica has run %v", runs)
	}
	stops[holder]()
	testenv.Eventually(t, "the other replica to run all keys", func() bool { return hasAll(other) })
}

func TestADrainLetsReconcilesFinishInTheirClusters(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	r := newReplica(t, namespace, fleet.Options{}, manager.Options{DrainTimeout: time.Hour})
	admin := r.join("eu", testenv.Config(t))
	r.create(admin, r.configMap("a", "paris"), r.configMap("b", "paris"))
	var begun atomic.Int32
	stopping := make(chan struct{})
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		begun.Add(1)
		<-stopping
		return r.mirror(ctx, req) // with the first read of a Secret
	})))
	stop := r.start()
	testenv.Eventually(t, "the first run", func() bool { return begun.Load() == 1 })
	go stop()
	testenv.Eventually(t, "the drain", func() bool { return len(r.logged("running reconciles may finish")) > 0 })
	close(stopping)
	stop()
	r.awaitSecret(admin, "a", "paris")
	metrictest.Expect(t, 1, "vane_fleet_reconcile_total", "controller="+r.name)
}
