package manager_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/leaderelection"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

// turns notes each reconcile, and fails the test if two replicas have one key at a time.
type turns struct {
	t       *testing.T
	running sync.Map // of *peer, by key
}

func (w *turns) of(p *peer) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if _, taken := w.running.LoadOrStore(req, p); taken {
			w.t.Errorf("two replicas work on %s", req.Name)
			return reconcile.Result{}, nil
		}
		defer w.running.Delete(req)
		_, err := p.Reconcile(ctx, req)
		select { // Keys are nearly always running, so that an overlap shows.
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
		}
		return reconcile.Result{RequeueAfter: time.Millisecond}, err
	}
}

// release is a version of the operator: the name of its controller, and whether that is sharded.
type release struct {
	name    string
	sharded bool
}

var (
	plainRelease   = release{"configmap", false}
	shardedRelease = release{"configmap", true}
	renamedRelease = release{"renamed", true}
)

// rollout is a namespace with a key in each half of the slots.
type rollout struct {
	turns
	ns, low, high string
	edits         int
}

func newRollout(t *testing.T) *rollout {
	ns := testenv.Namespace(t)
	r := &rollout{turns: turns{t: t}, ns: ns, low: keyIn(ns, "k", false), high: keyIn(ns, "k", true)}
	createAll(t, ns, "0", r.low, r.high)
	return r
}

func (r *rollout) deploy(version release, tunings ...func(*manager.Options)) *peer {
	p := newPeer(r.t, r.ns, tunings...)
	b := p.configMaps().Named(version.name).WithOptions(controller.Options{MaxConcurrentReconciles: 2})
	if version.sharded {
		b.Sharded()
	}
	return p.runs(b, r.of(p))
}

// deployAll starts two replicas, and waits until each has its part. The first leads.
func (r *rollout) deployAll(version release, tunings ...func(*manager.Options)) (first, second *peer) {
	first = r.deploy(version, tunings...)
	first.awaitNote("saw " + r.high)
	if second = r.deploy(version, tunings...); version.sharded {
		second.awaitNote("saw " + r.high)
	}
	return first, second
}

// expect edits both objects, and waits for the replicas that should see that.
func (r *rollout) expect(hasLow, hasHigh *peer, others ...*peer) {
	r.t.Helper()
	r.edits++
	for key, holder := range map[string]*peer{r.low: hasLow, r.high: hasHigh} {
		must(r.t, direct(r.t).Update(r.t.Context(), valued(r.ns, key, fmt.Sprint(r.edits))))
		holder.awaitNote(fmt.Sprint("saw ", key, " ", r.edits))
	}
	awaitRenewals(r.t, r.ns, time.Second)
	for _, key := range []string{r.low, r.high} {
		for _, p := range others {
			p.wantNoNote(fmt.Sprint("saw ", key, " ", r.edits))
		}
	}
}

// slowToClaim lets any other replica win a race for the Lease.
func slowToClaim(o *manager.Options) {
	var claimed atomic.Bool
	faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPut && path.Base(req.URL.Path) == leaseName && !claimed.Swap(true) {
			time.Sleep(time.Second)
		}
		return server.RoundTrip(req)
	})
}

func TestRolloutsNeitherShareNorDropAKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to release }{
		"sharding on":  {plainRelease, shardedRelease},
		"sharding off": {shardedRelease, plainRelease},
		"a new name":   {shardedRelease, renamedRelease},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRollout(t)
			first, second := r.deployAll(c.from, slowToClaim)
			next := r.deploy(c.to)
			next.awaitNote("Standing by")

			must(t, first.stop(t))
			if c.from.sharded {
				awaitRenewalsOfNewLeader(t, r.ns)
				if closed(next.Elected()) {
					t.Fatal("the next release leads while a replica of the last holds slots")
				}
				r.expect(second, second, next)
			} else {
				r.expect(next, next, second)
			}
			must(t, second.stop(t))
			r.expect(next, next)

			// The rollout is undone.
			undone := r.deploy(c.from)
			undone.awaitNote("Standing by")
			r.expect(next, next, undone)
			must(t, next.stop(t))
			r.expect(undone, undone)
		})
	}
}

// awaitRenewalsOfNewLeader waits until a replica has taken the released Lease, and kept it.
func awaitRenewalsOfNewLeader(t *testing.T, ns string) {
	t.Helper()
	testenv.Eventually(t, "a new leader", func() bool {
		spec := readLease(t, ns).Spec
		return spec.RenewTime.Sub(spec.AcquireTime.Time) > time.Second
	})
}

// client-go's elector is that of controller-runtime, and knows nothing of slots.
func TestRollbackToClientGoBeginsWhenTheLastSlotHasClosed(t *testing.T) {
	t.Parallel()
	r := newRollout(t)
	first, second := r.deployAll(shardedRelease, slowToClaim)
	work := newJob()
	start(t, clientGoReplica(t, electing(r.ns), work))

	must(t, first.stop(t))
	awaitRenewalsOfNewLeader(t, r.ns)
	if closed(work.started) {
		t.Fatal("client-go leads while a replica holds slots")
	}
	r.expect(second, second)
	must(t, second.stop(t))
	await(t, "client-go to lead", work.started)
}

func TestLastReplicaToStopFreesTheLeaseWithoutAStaleStart(t *testing.T) {
	t.Parallel()
	r := newRollout(t)
	first := r.deploy(shardedRelease)
	first.awaitNote("saw " + r.high)
	held, finish := context.WithCancel(t.Context())
	defer finish()
	second := newPeer(t, r.ns)
	second.runs(second.configMaps().Sharded(), reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		second.note("began")
		<-held.Done()
		second.note("wrote: %v", second.GetClient().Update(context.WithoutCancel(ctx), valued(r.ns, req.Name, "last")))
		return reconcile.Result{}, nil
	})).awaitNote("began")
	next := r.deploy(plainRelease)
	next.awaitWarmth()
	defer next.tap.Hold()()

	second.cancel()
	second.awaitNote("Stopping")
	must(t, first.stop(t))
	if holder(t, r.ns) == "" || closed(next.Elected()) {
		t.Fatal("the Lease is free while a reconcile runs")
	}
	finish()
	must(t, second.wait(t))
	second.awaitNote("wrote: <nil>")
	next.awaitNote("saw " + r.high + " last")
	next.wantNoNote("saw " + r.high + " 0")
}

// ownLock is a lock of the user's type, on which a replica can reserve nothing.
func ownLock(t *testing.T) func(*manager.Options) {
	return func(o *manager.Options) {
		lock, err := leaderelection.NewResourceLock(o.LeaderElectionConfig, nil, leaderelection.Options{
			LeaderElection: true, LeaderElectionNamespace: o.LeaderElectionNamespace, LeaderElectionID: leaseName,
		})
		must(t, err)
		o.LeaderElectionResourceLockInterface = struct{ resourcelock.Interface }{lock}
	}
}

func TestReplicasWithAndWithoutAReservationShardOneController(t *testing.T) {
	t.Parallel()
	r := newRollout(t)
	old := r.deploy(shardedRelease, ownLock(t))
	old.awaitNote("saw " + r.high)
	next := r.deploy(shardedRelease)
	next.awaitNote("Standing by")
	r.expect(old, old, next)

	must(t, old.stop(t))
	r.expect(next, next)
	old = r.deploy(shardedRelease, ownLock(t))
	next.awaitShares(512, 512)
	r.expect(next, old)
	must(t, next.stop(t))
	await(t, "the election", old.Elected())
	r.expect(old, old)
}
