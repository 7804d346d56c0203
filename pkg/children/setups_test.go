package children_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/interceptor"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// unwatched gives a client the method that an interceptor needs.
type unwatched struct{ client.Client }

func (unwatched) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	return nil, errors.ErrUnsupported
}

// checkLifeOfAChild takes a function that starts a controller.
func (w *world) checkLifeOfAChild(control func(want func() []client.Object)) {
	w.t.Helper()
	ctx, child := w.t.Context(), w.configMap("c", "a", "1")
	want := func() []client.Object { return []client.Object{child.DeepCopy()} }
	control(want)
	w.restart()
	if control(want); slices.ContainsFunc(w.requests(), func(r string) bool { return strings.Contains(r, "/configmaps") }) {
		w.t.Errorf("after a restart, it has sent %v", w.requests())
	}
	w.must(w.other.Patch(ctx, child.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"2"}}`))))
	testenv.Eventually(w.t, "the repair", func() bool { return stored(w, child).Data["a"] == "1" })
	w.must(w.other.Delete(ctx, child))
	testenv.Eventually(w.t, "the child's return", func() bool { return w.exists(child) })
	w.restart()
	if control(func() []client.Object { return nil }); w.exists(child) {
		w.t.Error("the child was not pruned")
	}
}

func TestItWorksThroughWrappedClients(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(*world, client.Client) client.Client{
		"namespaced": func(w *world, c client.Client) client.Client { return client.NewNamespacedClient(c, w.namespace) },
		"strict":     func(_ *world, c client.Client) client.Client { return client.WithFieldValidation(c, "Strict") },
		"an interceptor with reads of its own": func(w *world, c client.Client) client.Client {
			return interceptor.NewClient(unwatched{Client: client.WithFieldOwner(c, "inner")}, interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
					if err := c.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: "policy"}, &corev1.ConfigMap{}); err != nil {
						return errors.New("the policy: " + err.Error())
					}
					return c.Get(ctx, key, obj, opts...)
				},
			})
		},
		"an interceptor that names the field manager": func(_ *world, c client.Client) client.Client {
			return interceptor.NewClient(unwatched{Client: c}, interceptor.Funcs{
				Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
					return c.Patch(ctx, obj, patch, append(opts, client.FieldOwner("forced"))...)
				},
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.must(w.other.Create(t.Context(), w.configMap("policy")))
			w.options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
				c, err := client.New(config, options)
				return wrap(w, c), err
			}
			w.options.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}}
			w.restart()
			w.checkLifeOfAChild(func(want func() []client.Object) { w.control("db", want) })
		})
	}
}

func TestADryRunClientShowsWhatWouldBeAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx := t.Context()
	w.must(w.apply(w.configMap("changed", "a", "1"), w.configMap("unwanted")))
	w.must(w.set().CreateOnce(ctx, w.configMap("inherited")))
	var before, after corev1.ConfigMapList
	w.must(w.other.List(ctx, &before, client.InNamespace(w.namespace)))

	set := children.For(client.NewDryRunClient(w.mgr.GetClient()), w.owner, kinds()...)
	changed, service := w.configMap("changed", "a", "2"), w.service()
	w.must(errors.Join(set.Apply(ctx, changed, service, w.configMap("inherited")), set.CreateOnce(ctx, w.configMap("once")), set.Prune(ctx)))
	w.must(w.other.List(ctx, &after, client.InNamespace(w.namespace)))
	if diff := cmp.Diff(before.Items, after.Items); diff != "" || w.exists(service) || changed.Data["a"] != "2" || service.Spec.Type == "" {
		t.Errorf("it has filled %+v and %+v, and changed %s", changed, service, diff)
	}
	if w.must(w.apply(w.configMap("changed", "a", "2"))); stored(w, changed).Data["a"] != "2" {
		t.Error("the dry run has counted as an apply")
	}
}

func TestAKindThatIsNotCachedCostsReadsAndNoWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *manager.Options) {
		o.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}
	})
	ctx, kept := t.Context(), w.configMap("kept", "a", "1")
	w.must(w.apply(kept, w.configMap("dropped")))
	for _, writes := range []int{1, 0} {
		w.restart()
		set := children.For(w.mgr.GetClient(), w.owner, kept)
		w.must(errors.Join(set.Apply(ctx, kept.DeepCopy()), set.Prune(ctx)))
		if len(writesIn(w.tap)) != writes || w.tap.OpenWatches() > 0 || w.exists(w.configMap("dropped")) {
			t.Errorf("it has sent %v", w.tap.Requests())
		}
	}
}

func TestChildrenAreInTheSelectedNamespaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, later := t.Context(), w.configMap("later")
	later.Namespace = testenv.Namespace(t)
	join := func(namespace string) {
		w.must(w.other.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
			client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"tenant":"`+w.namespace+`"}}}`))))
	}
	join(w.namespace)
	w.options.Cache.NamespaceSelector = labels.Set{"tenant": w.namespace}.AsSelector()
	w.restart()
	w.checkLifeOfAChild(func(want func() []client.Object) { w.control("db", want) })

	if wantError(t, w.apply(later), later.Namespace); w.exists(later) {
		t.Error("it has made a child that it can't see")
	}
	join(later.Namespace)
	testenv.Eventually(t, "the child", func() bool { return w.apply(later) == nil })
	if w.must(w.set().Prune(ctx)); w.exists(later) {
		t.Error("the child was not pruned")
	}
}

func TestAShardedControllerKeepsItsChildren(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.LeaderElection, w.options.LeaderElectionReleaseOnCancel = true, true
	w.options.LeaderElectionNamespace, w.options.LeaderElectionID, w.options.LeaderElectionConfig = w.namespace, "db", testenv.Config(t)
	w.options.LeaseDuration, w.options.RenewDeadline, w.options.RetryPeriod = new(time.Hour), new(30*time.Minute), new(100*time.Millisecond)
	w.restart()
	w.checkLifeOfAChild(func(want func() []client.Object) { w.control("db", want, (*builder.Builder).Sharded) })
}

// controlByName runs a controller without For, whose key is the owner's name. It returns the number of its runs.
func (w *world) controlByName(work func(context.Context, *testapi.Widget) error) *atomic.Int32 {
	c, runs := w.mgr.GetClient(), &atomic.Int32{}
	w.must(builder.TypedControllerManagedBy[string](w.mgr).Named("db").
		Watches(&testapi.Widget{}, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string {
			if obj.GetNamespace() != w.namespace {
				return nil
			}
			return []string{obj.GetName()}
		})).
		Complete(reconcile.TypedFunc[string](func(ctx context.Context, name string) (reconcile.Result, error) {
			defer runs.Add(1)
			owner := &testapi.Widget{}
			if err := c.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: name}, owner); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			return reconcile.Result{}, work(ctx, owner)
		})))
	testenv.Eventually(w.t, "the first run", func() bool { return runs.Load() > 0 })
	return runs
}

func TestAControllerWithoutForKeepsItsChildren(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.checkLifeOfAChild(func(want func() []client.Object) {
		c := w.mgr.GetClient()
		w.controlByName(func(ctx context.Context, owner *testapi.Widget) error {
			set := children.For(c, owner, kinds()...)
			return errors.Join(set.Apply(ctx, want()...), set.Prune(ctx))
		})
	})
}

func TestTheChildrenOfAnOwnerThatIsGoneWakeNoOne(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*builder.Builder) *builder.Builder{
		"whose deletion runs its key": func(b *builder.Builder) *builder.Builder { return b },
		"whose deletion is filtered": func(b *builder.Builder) *builder.Builder {
			return b.WithEventFilter(predicate.Funcs{DeleteFunc: func(event.DeleteEvent) bool { return false }})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.options.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}}
			w.restart()
			ctx, c := t.Context(), w.mgr.GetClient()
			var woken atomic.Int32
			w.must(configure(builder.ControllerManagedBy(w.mgr).For(&testapi.Widget{})).Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				owner := &testapi.Widget{}
				if err := c.Get(ctx, req.NamespacedName, owner); err != nil {
					woken.Add(1)
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				return reconcile.Result{}, children.For(c, owner, kinds()...).Apply(ctx, w.configMap(owner.Name))
			})))
			// The witness's events follow the others in the same watches, and its runs in the one worker.
			witness := func(name string) {
				w.must(w.other.Create(ctx, &testapi.Widget{ObjectMeta: w.meta(name)}))
				for range 2 {
					testenv.Eventually(t, "the witness's child", func() bool { return w.exists(w.configMap(name)) })
					w.must(w.other.Delete(ctx, w.configMap(name)))
				}
			}
			witness("first")
			w.must(w.other.Delete(ctx, w.owner))
			witness("second")
			before := woken.Load()
			w.must(w.other.Delete(ctx, w.configMap("db")))
			if witness("third"); woken.Load() != before {
				t.Error("the key has run again")
			}
		})
	}
}

func TestAKindOfChildMayComeAndGo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, c, crd := t.Context(), w.mgr.GetClient(), testapi.CRDInGroup(w.namespace+".vane.dev")
	monitor := w.fromYAML(`{apiVersion: ` + crd.Spec.Group + `/v1, kind: Widget, metadata: {name: monitor}}`)
	var absent atomic.Bool
	w.controlByName(func(ctx context.Context, owner *testapi.Widget) error {
		writes := len(writesIn(w.tap))
		err := children.For(c, owner, monitor).Apply(ctx, monitor.DeepCopy())
		absent.Store(meta.IsNoMatchError(err) && len(writesIn(w.tap)) == writes) // the read has found the kind gone
		if meta.IsNoMatchError(err) {
			return nil // so that no retry stands in for a wake-up
		}
		return err
	})
	for range 2 {
		testenv.Eventually(t, "the kind's absence", absent.Load)
		w.must(children.For(c, w.owner, monitor).Prune(ctx))
		testenv.InstallCRD(t, crd.DeepCopy())
		testenv.Eventually(t, "the child", func() bool {
			return w.other.Get(ctx, client.ObjectKeyFromObject(monitor), monitor.DeepCopy()) == nil && !absent.Load()
		})
		w.must(w.other.Delete(ctx, &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}, ObjectMeta: metav1.ObjectMeta{Name: crd.Name},
		}))
	}
}
