package manager_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
)

// joiner starts a sharded replica. Its ConfigMaps may be busy, but nobody writes its Secrets.
func joiner(t *testing.T, ns string, tunings ...func(*manager.Options)) *peer {
	t.Helper()
	p := newPeer(t, ns, tunings...)
	return p.runs(p.configMaps().Owns(&corev1.Secret{}).Sharded(), p)
}

// wantOneList fails unless the peers of a scenario list each resource once in each of their namespaces.
//
// A replica lists again when the server stalls for a second, as on a busy machine, so the scenario has three
// tries. A server with an old etcd can't tell how far a quiet watch has come, so there any number will do.
func wantOneList(t *testing.T, resources []string, scenario func(ns string) []*peer) {
	t.Helper()
	var repeated []string
	for range 3 {
		before := len(repeated)
		for i, p := range scenario(testenv.Namespace(t)) {
			for _, resource := range resources {
				if lists := p.lists(resource); len(lists) == 0 || slices.Max(slices.Collect(maps.Values(lists))) > 1 && !testenv.OldEtcd(t) {
					repeated = append(repeated, fmt.Sprintf("replica %d, %s: %v", i, resource, lists))
				}
			}
		}
		if len(repeated) == before {
			return
		}
	}
	t.Errorf("the replicas have made these lists:\n%s", strings.Join(repeated, "\n"))
}

// lists counts the peer's lists of a resource, by path.
func (p *peer) lists(resource string) map[string]int {
	lists := map[string]int{}
	for _, r := range p.tap.Requests() {
		if r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/"+resource) && r.Query.Get("limit") != "1" &&
			r.Query.Has("watch") == r.Query.Has("sendInitialEvents") {
			lists[r.Path]++
		}
	}
	return lists
}

// joinersKinds are the resources that a joiner watches.
var joinersKinds = []string{"configmaps", "secrets"}

// keepBusy creates and deletes ConfigMaps until the test ends.
func keepBusy(t *testing.T, ns string) {
	c := direct(t)
	var work sync.WaitGroup
	t.Cleanup(work.Wait)
	work.Go(func() {
		for i := 0; backoff.Sleep(t.Context(), 100*time.Millisecond); i++ {
			cm := valued(ns, fmt.Sprint("brief-", i), "new")
			if err := c.Create(context.Background(), cm); err != nil || c.Delete(context.Background(), cm) != nil {
				t.Errorf("could not create and delete %s: %v", cm.Name, err)
			}
		}
	})
}

func TestReplicasListOnceThroughARollingUpdate(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"quiet": false, "busy": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOneList(t, joinersKinds, func(ns string) []*peer {
				low, high := keyIn(ns, "k", false), keyIn(ns, "k", true)
				if createAll(t, ns, "old", low, high, "deleted"); busy {
					keepBusy(t, ns)
				}
				first := joiner(t, ns)
				first.awaitNote("saw " + high)
				must(t, first.GetClient().Delete(t.Context(), valued(ns, "deleted", "")))
				second := joiner(t, ns)
				second.awaitNote("saw " + high)
				must(t, first.stop(t))
				second.awaitNote("saw " + low)

				// The one that leaves now has a list that is newer than any event of the one that stays.
				third := joiner(t, ns)
				third.awaitNote("saw " + high)
				must(t, third.stop(t))
				testenv.Eventually(t, "the slots to come back", func() bool { return len(second.noted("saw "+high)) > 1 })
				return []*peer{first, second, third}
			})
		})
	}
}

func TestReplicasThatStartTogetherListOnce(t *testing.T) {
	t.Parallel()
	wantOneList(t, joinersKinds, func(ns string) []*peer {
		peers := []*peer{joiner(t, ns), joiner(t, ns), joiner(t, ns)}
		for _, p := range peers {
			p.awaitNote("Took over slots")
		}
		return peers
	})
}

func TestAWholeKindIsListedOnceWhereNamespacesAreDivided(t *testing.T) {
	t.Parallel()
	other := testenv.Namespace(t)
	join := func(ns string) *peer {
		p := joiner(t, ns, func(o *manager.Options) {
			o.ShardByNamespace, o.Cache.DefaultNamespaces[other] = true, cache.Config{}
			o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {KeepWhole: true}}
		})
		p.awaitNote("Took over")
		return p
	}
	wantOneList(t, []string{"secrets"}, func(ns string) []*peer { return []*peer{join(ns), join(ns)} })
}

// crash stops a peer without a word to the others. leases must see its requests for Leases.
func (p *peer) crash(leases *faultproxy.Tap) {
	p.t.Helper()
	leases.Handle(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, faultproxy.ErrCut })
	must(p.t, p.stop(p.t))
}

// expire lets the Leases of a peer that has crashed run out.
func (p *peer) expire() {
	p.t.Helper()
	c := direct(p.t)
	var all coordinationv1.LeaseList
	must(p.t, c.List(p.t.Context(), &all, client.InNamespace(p.ns)))
	for _, l := range all.Items {
		if id := l.Spec.HolderIdentity; id != nil && *id == manager.ReplicaOf(p.Manager).Identity {
			must(p.t, c.Patch(p.t.Context(), &l, client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"leaseDurationSeconds":1}}`))))
		}
	}
}

func TestNamespacesWaitForAHolderOfKeysThatReservesNothing(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	high := keyIn(ns, "k", true)
	createAll(t, ns, "old", high)
	first := joiner(t, ns, ownLock(t))
	first.awaitNote("saw " + high)
	var leases *faultproxy.Tap
	second := joiner(t, ns, func(o *manager.Options) { leases = faultproxy.New(o.LeaderElectionConfig) }, ownLock(t))
	second.awaitNote("saw " + high)
	second.crash(leases)

	next := joiner(t, ns, func(o *manager.Options) { o.ShardByNamespace = true })
	must(t, first.stop(t))
	await(t, "the election", next.Elected())
	awaitRenewals(t, ns, 2*time.Second)
	next.wantNoNote("Took over")
	second.expire()
	next.awaitNote("saw " + high)
}

func TestACrashCostsNoListThenOrAtTheNextJoin(t *testing.T) {
	t.Parallel()
	wantOneList(t, joinersKinds, func(ns string) []*peer {
		high := keyIn(ns, "k", true)
		createAll(t, ns, "old", high)
		first := joiner(t, ns)
		first.awaitNote("saw " + high)
		var leases *faultproxy.Tap
		crashed := joiner(t, ns, func(o *manager.Options) { leases = faultproxy.New(o.LeaderElectionConfig) })
		crashed.awaitNote("saw " + high)

		crashed.crash(leases)
		crashed.expire()
		testenv.Eventually(t, "the slots to come back", func() bool { return len(first.noted("saw "+high)) > 1 })

		next := joiner(t, ns)
		next.awaitNote("saw " + high)
		return []*peer{first, next}
	})
}

// The assignment outlasts the time without sharding, and tells nothing of what was written then.
func TestAJoinerWithALaggingWatchSeesWhatAnUnshardedLeaderWrote(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "changed", "deleted")
	first := joiner(t, ns)
	first.awaitNote("saw changed")
	must(t, first.stop(t))

	unsharded := newPeer(t, ns)
	requests, send := requestChannel(ns)
	unsharded.runs(unsharded.configMaps().WatchesRawSource(requests), rewrite(unsharded, unsharded.GetClient(), "changed", "deleted")).awaitNote("Starting workers")
	last := joiner(t, ns)
	last.awaitWarmth()
	defer last.tap.Hold()()
	send("go")
	unsharded.awaitNote("rewrote: <nil>")
	must(t, unsharded.stop(t))
	last.awaitNote("saw changed new")
	last.awaitNote("saw deleted gone")
	last.wantNoNote(" old")
}
