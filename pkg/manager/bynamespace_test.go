package manager_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

func shardedApps(p *peer) { must(p.t, p.configMaps().Sharded().Complete(logging("apps"))) }

func TestReplicasDivideTheNamespaces(t *testing.T) {
	t.Parallel()
	t.Run("the server ignores the selector", func(t *testing.T) { testDivision(t, testenv.Config(t)) })
	t.Run("the server filters", func(t *testing.T) { testDivision(t, testenv.ShardingServer(t)) })
}

func testDivision(t *testing.T, config *rest.Config) {
	w := newTenants(t, config)
	for _, ns := range w.names {
		w.create(&corev1.ServiceAccount{ObjectMeta: w.meta(ns, "referred")})
	}
	first, second := w.two(func(p *peer) {
		notesDeletes := predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
			p.note("got a delete of %s", e.Object.GetName())
			return true
		}}
		must(t, p.configMaps().Named(w.id).Owns(&corev1.Secret{}).WithEventFilter(notesDeletes).TrackReads().Sharded().
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				if err := p.GetClient().Get(ctx, keyNamed(req.Namespace, "referred"), &corev1.ServiceAccount{}); err != nil {
					return reconcile.Result{}, err
				}
				return logging("apps").Reconcile(ctx, req)
			})))
		must(t, builder.ControllerManagedBy(p).For(&corev1.ServiceAccount{}).Sharded().Complete(logging("accounts")))
	})

	for p, other := range map[*peer]*peer{first: second, second: first} {
		for _, ns := range w.of(p) {
			p.awaitRun("apps ran "+ns+"/app", "take over")
			p.awaitRun("accounts ran "+ns+"/referred", "take over")
			w.secret(ns, "child", ownedBy("v1", "ConfigMap", "app"))
			p.awaitRun("apps ran "+ns+"/app", "create of Secret "+ns)
			w.touch(&corev1.ServiceAccount{ObjectMeta: w.meta(ns, "referred")})
			p.awaitRun("apps ran "+ns+"/app", "update of ServiceAccount "+ns)
			other.wantNoNote("of Secret " + ns)
			other.wantNoNote("update of ServiceAccount " + ns)
		}
	}
	for _, p := range []*peer{first, second} {
		for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount"} {
			p.awaitCached(kind, len(w.names)/2)
		}
		p.wantNoNote("API server")
		// Such reads come from a webhook.
		for _, ns := range w.names {
			must(t, p.GetClient().Get(t.Context(), keyNamed(ns, "child"), &corev1.Secret{}))
		}
		var all corev1.ConfigMapList
		if must(t, p.GetClient().List(t.Context(), &all)); len(all.Items) != len(w.names) {
			t.Errorf("a List of all namespaces has %d objects, want %d", len(all.Items), len(w.names))
		}
		p.awaitCached("ConfigMap", len(w.names)/2)
	}

	status := manager.ReplicaOf(second.Manager)
	if len(status.Shards) != 2 {
		t.Errorf("want two shares in %+v", status)
	}
	for _, shard := range status.Shards {
		holder := map[bool]*peer{true: second, false: first}[shard.Holder == status.Identity]
		if !shard.ByNamespace || shard.Controller != "serviceaccount, "+w.id || shard.Slots != manager.OpenNamespaces(holder.Manager).String() {
			t.Errorf("the inspector has %+v", shard)
		}
	}

	moving := w.of(second)
	must(t, second.stop(t))
	w.settle(first)
	for _, ns := range moving {
		first.awaitRun("apps ran "+ns+"/app", "take over of Secret")
	}
	first.awaitCached("Secret", len(w.names))
	metrictest.Expect(t, sharding.Slots, "vane_shard_slots", "controller="+w.id)
	for _, p := range []*peer{first, second} {
		for _, text := range []string{"got a delete", `"error"=`, "Warning"} {
			p.wantNoNote(text)
		}
	}
}

func TestLeadersControllersKeepTheirKindsWholeAndReadTheRestFromTheServer(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(func(p *peer) {
		shardedApps(p)
		must(t, builder.ControllerManagedBy(p).For(&corev1.Secret{}).Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var all corev1.ConfigMapList
			err := p.GetClient().List(ctx, &all)
			p.note("solo ran %s, and saw %d apps", req, len(all.Items))
			return reconcile.Result{}, err
		})))
	})
	for _, ns := range w.names {
		w.secret(ns, "s")
		first.awaitNote(fmt.Sprintf("solo ran %s/s, and saw %d apps", ns, len(w.names)))
	}
	for _, p := range []*peer{first, second} {
		p.awaitCached("Secret", len(w.names))
		p.awaitCached("ConfigMap", len(w.names)/2)
	}
	second.wantNoNote("solo ran")
}

func TestLostNamespacesLeaveNoKeysBehind(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	var observed observed
	setUp := func(p *peer) {
		must(t, p.configMaps().Sharded().Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{RequeueAfter: time.Hour}, nil
		})))
	}
	awaitTimers := func(want int) {
		testenv.Eventually(t, fmt.Sprint(want, " timers"), func() bool { return observed.Load().State().Timers == want })
	}
	first := w.join(setUp, observed.option)
	w.settle(first)
	awaitTimers(len(w.names))
	w.settle(first, w.join(setUp))
	awaitTimers(len(w.names) / 2)
}

// observed is an observer of a manager with one controller.
type observed struct {
	atomic.Pointer[schedule.Controller]
}

func (o *observed) Observe(c schedule.Controller) schedule.ControllerObserver {
	o.Store(&c)
	return &backlog{}
}

func (o *observed) option(options *manager.Options) {
	options.BaseContext = func() context.Context { return schedule.WithObserver(context.Background(), o) }
}

// stoppable is a manager whose runnables can be stopped while it goes on.
type stoppable struct {
	manager.Manager
	life context.Context
}

func (m stoppable) Add(r manager.Runnable) error {
	return m.Manager.Add(everywhere{manager.RunnableFunc(func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(m.life, cancel)()
		return r.Start(ctx)
	})})
}

func TestControllersComeAndGoWhileTheNamespacesStay(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	p := w.join(func(*peer) {})
	w.settle(p)
	p.awaitNote("no controller is Sharded")
	for _, generation := range []string{"first", "second"} {
		life, stop := context.WithCancel(t.Context())
		must(t, builder.ControllerManagedBy(stoppable{p.Manager, life}).For(&corev1.ConfigMap{}).Sharded().Complete(logging(generation)))
		for _, ns := range w.names {
			p.awaitRun(generation+" ran "+ns+"/app", "take over")
		}
		stop()
		testenv.Eventually(t, "the controller to detach", func() bool { return manager.ReplicaOf(p.Manager).Shards[0].Controller == "" })
	}
	must(t, p.stop(t))
	p.wantNoNote(`"error"=`)
}

// The leader has that controller without Sharded, and so works on all its keys.
func TestLateControllerWaitsForALeaderThatShardsIt(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(shardedApps)
	own := w.of(second)
	must(t, first.configMaps().Named("late").Complete(logging("late")))
	must(t, second.configMaps().Named("late").Sharded().Complete(logging("late")))
	testenv.Eventually(t, "the late controller to start", func() bool {
		return slices.ContainsFunc(second.noted("Starting workers"), func(line string) bool { return strings.Contains(line, `"late"`) })
	})
	w.touch(&corev1.ConfigMap{ObjectMeta: w.meta(own[0], "app")})
	first.awaitNote("late ran " + own[0])
	awaitRenewals(t, w.names[0], time.Second)
	second.wantNoNote("late ran")
}

func TestReplicaJoinsWithoutAControllerThatIsNeverStarted(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	p := w.join(func(p *peer) {
		patient := controller.Options{CacheSyncTimeout: time.Hour}
		must(t, p.configMaps().WithOptions(patient).Sharded().Complete(logging("apps")))
		must(t, builder.ControllerManagedBy(idling{p.Manager}).For(&corev1.Secret{}).Sharded().Complete(logging("idle")))
	}, func(o *manager.Options) { o.Controller.CacheSyncTimeout = time.Second })
	p.awaitNote("apps ran " + w.names[0])
	if len(p.noted(`keys in them wait" "controller"="secret"`)) == 0 {
		t.Error("the replica has not waited for that controller, or has not said so")
	}
}

// idling is a manager that takes runnables, and never starts them.
type idling struct{ manager.Manager }

func (m idling) Add(manager.Runnable) error { return m.Manager.Add(everywhere{newJob()}) }

func TestDrainKeepsOnlyTheNamespacesOfRunningReconciles(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	held, finish := context.WithCancel(t.Context())
	defer finish()
	first, second := w.two(func(p *peer) {
		shardedApps(p)
		must(t, builder.ControllerManagedBy(p).For(&corev1.Secret{}).Sharded().Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			p.note("began %s", req.Name)
			<-held.Done()
			var app corev1.ConfigMap
			if err := p.GetClient().Get(ctx, keyNamed(req.Namespace, "app"), &app); err != nil {
				return reconcile.Result{}, err
			}
			log.FromContext(ctx).Info("saw " + app.Data["value"])
			app.Data["value"] = "new"
			return reconcile.Result{}, p.GetClient().Update(ctx, &app)
		})))
	}, func(o *manager.Options) { o.DrainTimeout = time.Hour })
	busy := w.of(second)[0]
	w.secret(busy, "slow")
	second.awaitNote("began slow")

	second.cancel()
	testenv.Eventually(t, "the idle namespaces to move", func() bool { return len(w.of(first)) == len(w.names)-1 })
	if slices.Contains(w.of(first), busy) {
		t.Fatal("a namespace has moved during its reconcile")
	}
	finish()
	must(t, second.wait(t))
	first.awaitNote("saw new")
	first.wantNoNote("saw old")
	second.wantNoNote(`"error"=`)

	must(t, first.stop(t))
	if got := holder(t, w.names[0]); got != "" {
		t.Errorf("after the last replica, the election is held by %q", got)
	}
}

func TestReplicasThatDivideByKeyAreNoPeers(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(shardedApps)
	byKey := w.join(shardedApps, func(o *manager.Options) { o.ShardByNamespace = false })
	byKey.awaitNote("Starting workers")
	must(t, first.stop(t))
	w.settle(second)
	await(t, "the peer to lead", second.Elected())
	byKey.wantNoNote("apps ran")
	must(t, second.stop(t))
	for _, ns := range w.names {
		byKey.awaitNote("apps ran " + ns)
	}
}

func TestOnlyTheNamespacesOfTheCacheAreDivided(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*tenants, *cache.Options){
		"DefaultNamespaces": func(w *tenants, o *cache.Options) {
			o.DefaultNamespaces = map[string]cache.Config{}
			for _, ns := range w.names {
				o.DefaultNamespaces[ns] = cache.Config{}
			}
		},
		"NamespaceSelector": func(w *tenants, o *cache.Options) {
			o.NamespaceSelector = labels.SelectorFromSet(labels.Set{"test": w.id, "covered": "yes"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTenants(t, testenv.Config(t))
			// These are next to each other, so one replica would have both if all counted.
			slices.SortFunc(w.names, bySlot)
			w.names = w.names[:2]
			for _, ns := range w.names {
				patch := client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"covered":"yes"}}}`))
				must(t, w.client.Patch(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}, patch))
			}
			first, second := w.two(shardedApps, func(o *manager.Options) { limit(w, &o.Cache) })
			for _, p := range []*peer{first, second} {
				p.awaitNote("apps ran " + w.of(p)[0])
				p.awaitCached("ConfigMap", 1)
			}
		})
	}
}

func TestNamespacesThatOnlyOneKindCoversAreDividedToo(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	in := func(names ...string) map[string]cache.Config {
		configs := map[string]cache.Config{}
		for _, name := range names {
			configs[name] = cache.Config{}
		}
		return configs
	}
	first := labels.SelectorFromSet(labels.Set{corev1.LabelMetadataName: w.names[0]})
	for name, c := range map[string]struct {
		defaults, ofKind map[string]cache.Config
		selector         labels.Selector
		want             []string
	}{
		"the kind has no choice of its own": {defaults: in(w.names[0]), want: w.names[:1]},
		"it has others than the default":    {defaults: in(w.names[0]), ofKind: in(w.names[1:3]...), want: w.names[:3]},
		"it has others than the selected":   {selector: first, ofKind: in(w.names[1]), want: w.names[:2]},
		"it has an empty map":               {defaults: in(w.names[0]), ofKind: in(), want: w.names},
		"it has AllNamespaces":              {selector: first, ofKind: in(cache.AllNamespaces), want: w.names},
	} {
		p := w.replica(func(o *manager.Options) {
			o.Cache.DefaultNamespaces, o.Cache.NamespaceSelector = c.defaults, c.selector
			o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: c.ofKind}}
		})
		got, err := manager.NamespacesToDivide(t.Context(), p.Manager)
		if slices.Sort(got); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}

func TestCacheThatCanNotFollowIsReportedAndReconcilesAreStillDivided(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	first, second := w.two(shardedApps, func(o *manager.Options) {
		o.NewCache = func(config *rest.Config, o cache.Options) (cache.Cache, error) {
			return cache.New(config, cache.Options{DefaultLabelSelector: o.DefaultLabelSelector})
		}
	})
	second.awaitNote("divides only the reconciles")
	for _, ns := range w.of(second) {
		second.awaitNote("apps ran " + ns)
	}
	for _, ns := range w.of(first) {
		second.wantNoNote("apps ran " + ns)
	}
}

func TestShardByNamespaceRefusesWhatCanNotWork(t *testing.T) {
	t.Parallel()
	w := newTenants(t, testenv.Config(t))
	_, err := manager.New(w.config, manager.Options{ShardByNamespace: true})
	wantError(t, err, "ShardByNamespace needs LeaderElection")

	options := electing(w.names[0])
	options.ShardByNamespace, options.LeaderElectionResourceLockInterface = true, struct{ resourcelock.Interface }{newLock(t, w.names[0])}
	_, err = manager.New(w.config, options)
	wantError(t, err, "lock to be a Lease")

	p := w.replica()
	byUID := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string { return []string{string(obj.GetUID())} })
	err = builder.TypedControllerManagedBy[string](p).Named("uids").Watches(&corev1.ConfigMap{}, byUID).Sharded().
		Complete(reconcile.TypedFunc[string](func(context.Context, string) (reconcile.Result, error) { return reconcile.Result{}, nil }))
	wantError(t, err, "the key type string has no string field called Namespace")

	var unknown unstructured.Unstructured
	unknown.SetAPIVersion("absent.example.com/v1")
	unknown.SetKind("Absent")
	must(t, builder.ControllerManagedBy(p).For(&unknown).WithOptions(controller.Options{CacheSyncTimeout: time.Second}).Sharded().Complete(logging("absent")))
	wantError(t, start(t, p.Manager).wait(t), "whether Absent.absent.example.com is namespaced")
}
