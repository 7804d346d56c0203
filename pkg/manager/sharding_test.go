package manager_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

func keyNamed(ns, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: ns, Name: name}
}

// keyIn returns a name in one half of the slots. A first replica keeps the lower half.
func keyIn(ns, prefix string, upper bool) string {
	for i := 0; ; i++ {
		name := fmt.Sprint(prefix, i)
		if slot := sharding.SlotOf(keyNamed(ns, name)); slot >= sharding.Slots/2 == upper {
			return name
		}
	}
}

func shardedPeer(t *testing.T, ns string, tunings ...func(*manager.Options)) *peer {
	t.Helper()
	p := newPeer(t, ns, tunings...)
	return p.runs(p.configMaps().Sharded(), p)
}

// awaitShares waits until the peer's assignment gives the replicas these numbers of slots.
func (p *peer) awaitShares(want ...int) {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprint("shares of ", want), func() bool {
		var shares []int
		for _, h := range manager.ReplicaOf(p.Manager).Shards {
			shares = append(shares, h.Count)
		}
		return slices.Equal(shares, want)
	})
}

const tookHalf = `"count"=512`

func TestEachKeyAndItsChildrenBelongToOneReplica(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	account := leaseUser(t, ns, "get", "list", "watch", "create", "update", "patch", "delete")
	join := func() *peer {
		p := newPeer(t, ns, func(o *manager.Options) { o.LeaderElectionConfig = account })
		must(t, p.configMaps().Named("solo").Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			p.note("solo ran %s", req.Name)
			return reconcile.Result{}, nil
		})))
		return p.runs(p.configMaps().Named(ns).Owns(&corev1.Secret{}).Sharded(), p)
	}
	first := join()
	first.awaitNote("Took over slots")
	second := join()
	second.awaitNote(tookHalf)

	low, high := keyIn(ns, "k", false), keyIn(ns, "k", true)
	createAll(t, ns, "new", low, high)
	must(t, direct(t).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: ns, Name: keyIn(ns, "child", false),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: high, UID: "u", Controller: new(true)}},
	}}))
	first.awaitNote("saw " + low + " new")
	first.awaitNote("solo ran " + high)
	second.awaitNote("saw " + high + " new")
	second.awaitNote("create of Secret")
	first.wantNoNote("saw " + high + " ")
	second.wantNoNote("saw " + low + " ")
	second.wantNoNote("solo ran")
	metrictest.Expect(t, sharding.Slots+sharding.Slots/2, "vane_shard_slots_taken_total", "controller="+ns)
	metrictest.Expect(t, sharding.Slots/2, "vane_shard_slots", "controller="+ns)

	status, leader := manager.ReplicaOf(second.Manager), holder(t, ns)
	if status.Holder != leader || status.Identity == leader || status.Lease != ns+"/"+leaseName || status.Shards[0].Controller != ns {
		t.Errorf("the leader is %s, and the other has %+v", leader, status)
	}
	for _, h := range status.Shards {
		if want := map[string]string{leader: "0-511", status.Identity: "512-1023"}[h.Holder]; h.Slots != want {
			t.Errorf("got %+v, want the slots %s", h, want)
		}
	}

	must(t, second.stop(t))
	first.awaitNote("saw " + high + " new")
	testenv.Eventually(t, "the Lease of the replica that left to go", func() bool {
		var leases coordinationv1.LeaseList
		must(t, direct(t).List(t.Context(), &leases, client.InNamespace(ns)))
		return len(leases.Items) == 3 // the election's, the assignment's and the first replica's
	})
	first.wantNoNote(`"error"=`)
	second.wantNoNote(`"error"=`)
}

// backlog is an observer that knows only how much its controller has left to do.
type backlog struct {
	state atomic.Pointer[func() schedule.State]
}

func (b *backlog) Observe(c schedule.Controller) schedule.ControllerObserver {
	b.state.Store(&c.State)
	return b
}
func (*backlog) SourceStarting(*schedule.Source)              {}
func (*backlog) Woke(schedule.Name, schedule.Cause)           {}
func (*backlog) Filtered(*schedule.Source, change.Event, int) {}
func (*backlog) Slowed(schedule.Name, time.Duration)          {}
func (*backlog) Looping(schedule.Name, schedule.Loop)         {}
func (*backlog) Began(schedule.Name, time.Time)               {}
func (*backlog) Finished(schedule.Report)                     {}
func (*backlog) Dropped(schedule.Name)                        {}
func (*backlog) ClusterRemoved(string)                        {}
func (*backlog) Stopped()                                     {}

func TestSlotWaitsForItsRunningReconcileAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	slow, queued := keyIn(ns, "slow", true), keyIn(ns, "queued", true)
	for i := 0; sharding.SlotOf(keyNamed(ns, slow)) == sharding.SlotOf(keyNamed(ns, queued)); i++ {
		queued = keyIn(ns, fmt.Sprint("queued-", i), true)
	}
	createAll(t, ns, "old", slow)
	held, finish := context.WithCancel(t.Context())
	defer finish()
	var left backlog
	first := newPeer(t, ns, func(o *manager.Options) {
		o.BaseContext = func() context.Context { return schedule.WithObserver(context.Background(), &left) }
	})
	first.runs(first.configMaps().Sharded(), reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		first.note("began %s", req.Name)
		<-held.Done()
		return reconcile.Result{}, first.GetClient().Update(ctx, valued(ns, req.Name, "new"))
	})).awaitNote("began " + slow)
	createAll(t, ns, "old", queued)
	testenv.Eventually(t, "a key to wait", func() bool { return (*left.state.Load())().Woken > 0 })

	second := shardedPeer(t, ns)
	second.awaitNote("saw " + queued + " old")
	awaitRenewals(t, ns, time.Second)
	second.wantNoNote("saw " + slow)

	defer second.tap.Hold()()
	finish()
	second.awaitNote("saw " + slow + " ")
	second.wantNoNote("saw " + slow + " old")
	if line := second.noted("saw " + slow)[0]; !strings.Contains(line, "take over") {
		t.Errorf("the cause is missing in %s", line)
	}
	testenv.Eventually(t, "the first replica to drop its keys", func() bool {
		return (*left.state.Load())() == schedule.State{Started: true}
	})
	first.wantNoNote("began " + queued)
}

func TestNewHolderReconcilesEveryKeyThatItCanKnow(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	kept, gone, sent, own := keyIn(ns, "kept", false), keyIn(ns, "gone", false), keyIn(ns, "sent", false), keyIn(ns, "own", true)
	createAll(t, ns, "old", kept, gone, own)
	first := shardedPeer(t, ns)
	first.awaitNote("saw " + kept)
	second := newPeer(t, ns)
	requests, send := requestChannel(ns)
	second.runs(second.configMaps().WatchesRawSource(requests).Sharded(), second).awaitNote("saw " + own)

	send(sent)
	must(t, direct(t).Delete(t.Context(), valued(ns, gone, "")))
	first.awaitNote("saw " + gone + " gone")
	lists := second.requests("configmaps", false)
	second.wantNoNote("saw " + sent)
	must(t, first.stop(t))
	for _, text := range []string{kept + " old", gone + " gone", sent + " gone"} {
		second.awaitNote("saw " + text)
	}
	if runs := second.noted("saw " + own); len(runs) != 1 {
		t.Errorf("a key that didn't move ran again: %q", runs)
	}
	if more := second.requests("configmaps", false) - lists; more > 0 {
		t.Errorf("an orderly hand-over took %d lists", more)
	}
}

func TestSlotsCanBeGatheredAtTheLeaderAndOutliveTheirAssignment(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	first := shardedPeer(t, ns)
	first.awaitShares(1024)
	second := shardedPeer(t, ns)
	first.awaitShares(512, 512)

	patchLease(t, ns, `{"metadata":{"annotations":{"vane.dev/leader-only":"other, configmap"}}}`)
	first.awaitShares(1024)
	if got := manager.ReplicaOf(first.Manager).Shards[0].Holder; got != holder(t, ns) {
		t.Errorf("the slots went to %s", got)
	}
	must(t, first.stop(t))
	await(t, "the next leader", second.Elected())
	third := shardedPeer(t, ns)
	high := keyIn(ns, "k", true)
	createAll(t, ns, "old", high)
	second.awaitNote("saw " + high)
	awaitRenewals(t, ns, time.Second)
	third.wantNoNote("Took over slots")

	patchLease(t, ns, `{"metadata":{"annotations":null}}`)
	third.awaitNote(tookHalf)
	must(t, direct(t).Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: leaseName + "-shards-configmap"}}))
	testenv.Eventually(t, "slots from a new assignment", func() bool { return len(third.noted("Took over slots")) > 1 })
	third.awaitShares(512, 512)
}

func TestTrackedReadsFollowTheirKeyToItsReplica(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	low, high := keyIn(ns, "k", false), keyIn(ns, "k", true)
	createAll(t, ns, "old", low, high)
	join := func() *peer {
		p := newPeer(t, ns)
		return p.runs(p.configMaps().TrackReads().Sharded(), reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			err := p.GetClient().Get(ctx, keyNamed(ns, "shared"), &corev1.Secret{})
			p.note("%s found it: %t", req.Name, err == nil)
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}))
	}
	first := join()
	first.awaitNote(high + " found it: false")
	second := join()
	second.awaitNote(high + " found it: false")

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "shared"}}
	must(t, direct(t).Create(t.Context(), secret))
	first.awaitNote(low + " found it: true")
	second.awaitNote(high + " found it: true")
	first.wantNoNote(high + " found it: true")

	must(t, second.stop(t))
	first.awaitNote(high + " found it: true")
	must(t, direct(t).Delete(t.Context(), secret))
	testenv.Eventually(t, "the key that came back to be woken", func() bool { return len(first.noted(high+" found it: false")) > 1 })
}

func TestOptionalKindIsShardedAndWarmedWhileItComesAndGoes(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: ns + ".vane.dev", Version: "v1"}
	scheme.AddKnownTypes(version, &testapi.Widget{}, &testapi.WidgetList{})
	metav1.AddToGroupVersion(scheme, version)
	join := func(sharded bool) *peer {
		p := newPeer(t, ns, func(o *manager.Options) { o.Scheme = scheme })
		b := builder.ControllerManagedBy(p.Manager).For(&testapi.Widget{}, builder.Optional)
		if sharded {
			b.Sharded()
		}
		return p.runs(b, reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			p.note("ran %s.", req.Name)
			return reconcile.Result{}, nil
		}))
	}
	first := join(true)
	first.awaitNote("Took over slots")
	second := join(true)
	second.awaitNote(tookHalf)
	standby := join(false)
	standby.awaitNote("Standing by")

	crd, low, high := testapi.CRDInGroup(version.Group), keyIn(ns, "k", false), keyIn(ns, "k", true)
	testenv.InstallCRD(t, crd)
	for _, name := range []string{low, high} {
		must(t, first.GetClient().Create(t.Context(), &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}}))
	}
	first.awaitNote("ran " + low + ".")
	second.awaitNote("ran " + high + ".")
	first.wantNoNote("ran " + high + ".")
	testenv.Eventually(t, "the standby to watch", func() bool { return standby.requests("widgets", true) > 0 })
	must(t, standby.GetClient().List(t.Context(), &testapi.WidgetList{}))

	must(t, direct(t).Delete(t.Context(), &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}, ObjectMeta: metav1.ObjectMeta{Name: crd.Name},
	}))
	for _, p := range []*peer{first, second, standby} {
		p.awaitNote("is no longer served")
	}
	must(t, second.stop(t))
	first.awaitNote("ran " + high + ".")
	for _, p := range []*peer{first, second, standby} {
		p.wantNoNote(`"error"=`)
	}
}

func TestMissingPermissionsForShardingAreNamed(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	account := leaseUser(t, ns, "get", "create", "update", "watch")
	p := shardedPeer(t, ns, func(o *manager.Options) { o.LeaderElectionConfig = account })
	wantError(t, p.wait(t), "grant list, patch, delete on leases.coordination.k8s.io in the namespace "+ns)
}

func TestShardingMistakesAreNamed(t *testing.T) {
	p := newPeer(t, "default", func(o *manager.Options) { o.LeaderElection = false })
	wantError(t, p.configMaps().Sharded().Complete(p), "needs the manager's LeaderElection")

	p = newPeer(t, "default")
	wantError(t, p.configMaps().WithOptions(controller.Options{NeedLeaderElection: new(true)}).Sharded().Complete(p), "set NeedLeaderElection")
	must(t, p.configMaps().Sharded().Complete(p))
	wantError(t, p.configMaps().Sharded().Complete(p), "a Sharded controller of that name")

	err := builder.TypedControllerManagedBy[*string](p.Manager).Named("pointers").Sharded().
		Watches(&corev1.ConfigMap{}, handler.TypedFuncs[client.Object, *string]{}).
		Complete(reconcile.TypedFunc[*string](func(context.Context, *string) (reconcile.Result, error) { return reconcile.Result{}, nil }))
	wantError(t, err, "does not hash alike in every replica")
}

func TestForgottenKeysOfAChannelAreCounted(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	p := newPeer(t, ns)
	requests, send := requestChannel(ns)
	p.runs(p.configMaps().Named(ns).WatchesRawSource(requests).Sharded(), p).awaitNote("Took over slots")
	for i, sent := 0, 0; sent <= 256; i++ {
		if name := fmt.Sprint("k", i); sharding.SlotOf(keyNamed(ns, name)) == 0 {
			send(name)
			sent++
		}
	}
	testenv.Eventually(t, "the count of forgotten keys", func() bool {
		n, _ := metrictest.Sum(t, "vane_shard_forgotten_keys_total", "controller="+ns)
		return n == 128
	})
}
