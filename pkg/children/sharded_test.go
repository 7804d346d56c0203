package children_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const tenants = 12

func tenant(n int) string { return fmt.Sprintf("tenant-%02d", n%tenants) }

func shardByNamespace(o *manager.Options, namespace, id string, leases *rest.Config) {
	o.ShardByNamespace, o.LeaderElection, o.LeaderElectionReleaseOnCancel = true, true, true
	o.LeaderElectionNamespace, o.LeaderElectionID, o.LeaderElectionConfig = namespace, id, leases
	o.LeaseDuration, o.RenewDeadline, o.RetryPeriod = new(time.Hour), new(30*time.Minute), new(100*time.Millisecond)
}

// deployment is replicas that divide the tenants. Each tenant has two owners: a ServiceAccount, and its Namespace.
type deployment struct {
	t       *testing.T
	id      string // in all its names
	other   client.Client
	dropped atomic.Bool // the owners want no children
	ranOn   sync.Map    // from an owner's key to the *replica of its last run that succeeded
}

type replica struct {
	tap     *faultproxy.Tap
	cluster atomic.Pointer[hooks.Cluster]
	stop    func()
}

func (d *deployment) owners() (all []client.Object) {
	for n := range tenants {
		all = append(all, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant(n)}},
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: tenant(n), Name: d.id}})
	}
	return all
}

// childrenOf returns two in the owner's tenant, and one in a tenant that another replica holds. A ServiceAccount also has a ClusterRole.
func (d *deployment) childrenOf(owner client.Object) []client.Object {
	n := slices.IndexFunc(d.owners(), func(o client.Object) bool { return client.ObjectKeyFromObject(o) == client.ObjectKeyFromObject(owner) }) / 2
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: d.id + "-" + name, Labels: map[string]string{"a": "1"}}
	}
	first, second, far := meta(tenant(n), "first"), meta(tenant(n), "second"), meta(tenant(n+tenants/2), "far")
	if owner.GetNamespace() == "" {
		return []client.Object{&corev1.Secret{ObjectMeta: first}, &corev1.Secret{ObjectMeta: second}, &corev1.Secret{ObjectMeta: far}}
	}
	return []client.Object{
		&corev1.ConfigMap{ObjectMeta: first}, &corev1.ConfigMap{ObjectMeta: second}, &corev1.ConfigMap{ObjectMeta: far},
		&rbacv1.ClusterRole{ObjectMeta: meta("", tenant(n))},
	}
}

func (d *deployment) start() *replica {
	t, config := d.t, testenv.ShardingServer(d.t)
	r := &replica{tap: faultproxy.New(config)}
	var options manager.Options
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	shardByNamespace(&options, "default", d.id, testenv.ShardingServer(t))
	mgr, err := manager.New(config, options)
	testenv.Must(t, err)
	c := mgr.GetClient()
	isOwner := predicate.NewPredicateFuncs(func(obj client.Object) bool {
		return obj.GetName() == d.id || strings.HasPrefix(obj.GetName(), "tenant-")
	})
	for i, kind := range []client.Object{&corev1.Namespace{}, &corev1.ServiceAccount{}} {
		testenv.Must(t, builder.ControllerManagedBy(mgr).Named(fmt.Sprint(d.id, "_", i)).For(kind).WithEventFilter(isOwner).Sharded().
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (_ reconcile.Result, err error) {
				r.cluster.Store(hooks.ClusterFrom(ctx))
				owner := kind.DeepCopyObject().(client.Object)
				if err := c.Get(ctx, req.NamespacedName, owner); err != nil {
					return reconcile.Result{}, err
				}
				set := children.For(c, owner, d.childrenOf(owner)...)
				if !d.dropped.Load() {
					err = set.Apply(ctx, d.childrenOf(owner)...)
				}
				if err = errors.Join(err, set.Prune(ctx)); err == nil {
					d.ranOn.Store(req.NamespacedName, r)
				}
				return reconcile.Result{}, err
			})))
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		testenv.Must(t, <-stopped)
	})
	t.Cleanup(r.stop)
	return r
}

// awaitShares waits until the owners' last runs were on those replicas, on each of them, and the caches hold
// each child once. The children that are elsewhere are in every replica too.
func (d *deployment) awaitShares(replicas ...*replica) {
	d.t.Helper()
	testenv.Eventually(d.t, "the replicas to divide the owners", func() bool {
		idle := slices.Clone(replicas)
		for _, owner := range d.owners() {
			ran, _ := d.ranOn.Load(client.ObjectKeyFromObject(owner))
			if r, _ := ran.(*replica); !slices.Contains(replicas, r) {
				return false
			}
			idle = slices.DeleteFunc(idle, func(r *replica) bool { return r == ran })
		}
		return len(idle) == 0
	})
	testenv.Eventually(d.t, "the replicas to divide the children", func() bool {
		cached := map[string]int{}
		for _, r := range replicas {
			for _, inf := range r.cluster.Load().Informers() {
				cached[inf.Kind().Kind] += inf.Report().Objects
			}
		}
		everywhere := len(replicas) * tenants
		return cached["ConfigMap"] == 3*tenants+everywhere && cached["Secret"] == 3*tenants+everywhere && cached["ClusterRole"] == everywhere
	})
}

// wakeAll returns when each owner has had another run.
func (d *deployment) wakeAll() {
	d.t.Helper()
	for _, owner := range d.owners() {
		key := client.ObjectKeyFromObject(owner)
		d.ranOn.Delete(key)
		d.patch(owner, `{"metadata":{"annotations":{"woken":%q}}}`, rand.Text())
		testenv.Eventually(d.t, "a run of "+key.String(), func() bool { _, ran := d.ranOn.Load(key); return ran })
	}
}

func (d *deployment) patch(obj client.Object, format string, args ...any) {
	d.t.Helper()
	testenv.Must(d.t, d.other.Patch(d.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// awaitLabel waits until a child has that value in a label. One that is absent has "".
func (d *deployment) awaitLabel(child client.Object, label, value string) {
	d.t.Helper()
	testenv.Eventually(d.t, fmt.Sprintf("%s=%s on %T %s", label, value, child, client.ObjectKeyFromObject(child)), func() bool {
		live := child.DeepCopyObject().(client.Object)
		live.SetLabels(nil)
		testenv.Must(d.t, client.IgnoreNotFound(d.other.Get(d.t.Context(), client.ObjectKeyFromObject(child), live)))
		return live.GetLabels()[label] == value
	})
}

// requestsForChildren returns the writes, and the reads that a cache has left to the server.
func (r *replica) requestsForChildren() (found []string) {
	for _, req := range r.tap.Requests() {
		if strings.Contains(req.Path, "/tenant-") || strings.Contains(req.Path, "/clusterroles/") || strings.Contains(req.Query.Get("labelSelector"), "vane.dev/owner") {
			found = append(found, req.Method+" "+req.Path+"?"+req.Query.Encode())
		}
	}
	return found
}

func TestReplicasThatDivideTheNamespacesDivideTheChildren(t *testing.T) {
	t.Parallel()
	other, err := client.New(testenv.ShardingServer(t), client.Options{FieldOwner: "someone"})
	testenv.Must(t, err)
	d := &deployment{t: t, id: strings.ToLower(rand.Text()), other: other}
	for _, owner := range d.owners() {
		testenv.Must(t, client.IgnoreAlreadyExists(other.Create(t.Context(), owner)))
	}
	first := d.start()
	d.awaitShares(first)
	second, third := d.start(), d.start()
	d.awaitShares(first, second, third)
	d.wakeAll()
	if made := append(second.requestsForChildren(), third.requestsForChildren()...); len(made) > 0 {
		t.Errorf("the replicas that joined have sent %v", made)
	}

	// One at a time, so that each child has to wake its owner itself.
	for _, owner := range d.owners() {
		for _, child := range d.childrenOf(owner)[1:] {
			d.patch(child, `{"metadata":{"labels":{"a":"2"}}}`)
			d.awaitLabel(child, "a", "1")
			if child.GetLabels()[hooks.ElsewhereLabel] != "" {
				d.patch(child, `{"metadata":{"labels":{%q:null}}}`, hooks.ElsewhereLabel)
				d.awaitLabel(child, hooks.ElsewhereLabel, "true")
			}
			testenv.Must(t, other.Delete(t.Context(), child))
			d.awaitLabel(child, "a", "1")
		}
	}

	d.wakeAll()
	before := [...]int{len(second.requestsForChildren()), len(third.requestsForChildren())}
	first.stop()
	d.awaitShares(second, third)
	d.wakeAll()
	if made := append(second.requestsForChildren()[before[0]:], third.requestsForChildren()[before[1]:]...); len(made) > 0 {
		t.Errorf("after a take-over, they have sent %v", made)
	}

	d.dropped.Store(true)
	d.wakeAll()
	for _, owner := range d.owners() {
		for _, child := range d.childrenOf(owner) {
			d.awaitLabel(child, "a", "")
		}
	}
}

func TestChildrenElsewhereArePrunedWhereTheCacheLacksTheOwnersNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	far := w.configMap("far")
	far.Namespace = testenv.Namespace(t)
	shardByNamespace(&w.options, w.namespace, "db", testenv.Config(t))
	w.options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{far.Namespace: {}}}}
	w.restart()
	if w.control("db", func() []client.Object { return []client.Object{far.DeepCopy()} }, (*builder.Builder).Sharded); !w.exists(far) {
		t.Fatal("there is no child")
	}
	w.restart()
	if w.control("db", func() []client.Object { return nil }, (*builder.Builder).Sharded); w.exists(far) {
		t.Error("the child was not pruned")
	}
}

func TestOnlyAKindThatIsSplitHasASecondWatch(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]struct {
		byNamespace, sharded, keepWhole bool
		selections                      int
	}{
		"plain Sharded":          {sharded: true, selections: 1},
		"a leader's controller":  {byNamespace: true, selections: 1},
		"KeepWhole":              {byNamespace: true, sharded: true, keepWhole: true, selections: 1},
		"divided among replicas": {byNamespace: true, sharded: true, selections: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			far := w.configMap("far")
			far.Namespace = testenv.Namespace(t)
			shardByNamespace(&w.options, w.namespace, "db", testenv.Config(t))
			w.options.ShardByNamespace = setup.byNamespace
			w.options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {KeepWhole: setup.keepWhole}}
			w.restart()
			w.control("db", func() []client.Object { return []client.Object{w.configMap("near"), far.DeepCopy()} }, func(b *builder.Builder) *builder.Builder {
				if setup.sharded {
					return b.Sharded()
				}
				return b
			})
			for resource, want := range map[string]int{"/configmaps": setup.selections, "/clusterroles": 1} {
				selections := map[string]bool{}
				for _, req := range w.tap.Requests() {
					if req.Query.Has("watch") && strings.HasSuffix(req.Path, resource) {
						selections[req.Query.Get("labelSelector")] = true
					}
				}
				if len(selections) != want {
					t.Errorf("it watches %v of %s, want %d selections", selections, resource, want)
				}
			}
		})
	}
}
