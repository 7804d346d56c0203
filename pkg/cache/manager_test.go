package cache_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// manage makes the fixture's cache and client those of a manager, and starts that.
func (f *fixture) manage(opts cache.Options, setUp func(manager.Manager) error) {
	f.Helper()
	f.tap = faultproxy.New(f.config)
	if opts.DefaultNamespaces == nil {
		opts.DefaultNamespaces = map[string]cache.Config{f.namespace: {}}
	}
	mgr, err := manager.New(f.config, manager.Options{
		Scheme: scheme, Cache: opts, Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Logger:     funcr.New(func(_, line string) { f.logged.add(line) }, funcr.Options{}),
	})
	f.must(err)
	f.cache, f.client = mgr.GetCache(), mgr.GetClient()
	f.must(setUp(mgr))
	done := make(chan error)
	go func() { done <- mgr.Start(f.Context()) }()
	f.Cleanup(func() { f.must(<-done) })
	if !f.cache.WaitForCacheSync(f.Context()) {
		f.Fatal("the cache didn't sync")
	}
}

// reconciler notes what each reconcile reads of its key.
func (f *fixture) reconciler(seen *journal, example client.Object) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		obj := example.DeepCopyObject().(client.Object)
		err := f.client.Get(ctx, req.NamespacedName, obj)
		if err != nil {
			seen.add(fmt.Sprintf("%s: %v", req.Name, err))
		} else {
			seen.add(describe(obj))
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
}

// breakWatchesForGood makes the watches relist: the server no longer has their version.
func (f *fixture) breakWatchesForGood() {
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Has("resourceVersion") {
			return faultproxy.Refuse(req, apierrors.NewResourceExpired("too old").ErrStatus)
		}
		return server.RoundTrip(req)
	})
	f.tap.Cut()
}

func TestAGenerationPredicateSeesAnObjectReplacedWhileTheWatchWasDown(t *testing.T) {
	t.Parallel()
	f, seen := newFixture(t), &journal{}
	f.must(f.other.Create(t.Context(), f.widget("a", "old")))
	f.manage(cache.Options{}, func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(&testapi.Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(f.reconciler(seen, &testapi.Widget{}))
	})
	seen.await(t, "a=old")

	f.stall()
	replacement := f.widget("a", "new")
	if f.must(errors.Join(f.other.Delete(t.Context(), f.widget("a", "")), f.other.Create(t.Context(), replacement))); replacement.Generation != 1 {
		t.Fatalf("the replacement has generation %d", replacement.Generation)
	}
	f.breakWatchesForGood()
	testenv.Eventually(t, "a reconcile of the replacement", func() bool { return seen.count("a=new") > 0 })
}

func TestAManagersWritesShowInEveryCacheThatItRuns(t *testing.T) {
	t.Parallel()
	f, elsewhere := newFixture(t), newFixture(t)
	var selective, remote cache.Cache
	f.manage(cache.Options{}, func(mgr manager.Manager) (err error) {
		selective, err = cache.New(f.config, cache.Options{DefaultLabelSelector: valueIs("in"), DefaultNamespaces: map[string]cache.Config{f.namespace: {}}})
		f.must(err)
		remote, err = cache.New(f.config, cache.Options{DefaultNamespaces: map[string]cache.Config{elsewhere.namespace: {}}})
		return errors.Join(err, mgr.Add(selective), mgr.Add(struct{ cache.Cache }{remote}))
	})
	want := func(contents ...string) {
		t.Helper()
		for i, c := range []cache.Cache{f.cache, selective, remote} {
			list := &corev1.ConfigMapList{}
			if !c.WaitForCacheSync(t.Context()) {
				t.Fatalf("cache %d didn't sync", i)
			}
			if f.must(c.List(t.Context(), list)); describeAll(list) != contents[i] {
				t.Fatalf("cache %d has %q, want %q", i, describeAll(list), contents[i])
			}
		}
	}
	want("", "", "")
	f.stall()

	f.must(errors.Join(f.client.Create(t.Context(), f.configMap("a", "in")), f.client.Create(t.Context(), elsewhere.configMap("b", "1"))))
	want("a=in", "a=in", "b=1")
	f.must(errors.Join(f.client.Patch(t.Context(), f.configMap("a", ""), setValue("out")), f.client.Delete(t.Context(), elsewhere.configMap("b", ""))))
	want("a=out", "", "")
}

func TestAReconcilerThatReadsAForbiddenKindFailsAtOnceAndRecovers(t *testing.T) {
	t.Parallel()
	f, seen := newFixture(t), &journal{}
	f.config = testenv.User(t, f.namespace)
	f.grant("list", "watch")
	closed := f.tenant("a")
	f.must(f.other.Create(t.Context(), f.configMap("a", "0")))
	f.manage(cache.Options{}, func(mgr manager.Manager) error {
		further, err := cache.New(f.config, cache.Options{DefaultNamespaces: map[string]cache.Config{closed.namespace: {}}})
		return errors.Join(err, mgr.Add(further), builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(
			reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				err := further.Get(ctx, closed.key(req.Name), &corev1.ConfigMap{})
				seen.add(fmt.Sprint(err))
				return reconcile.Result{}, err
			})))
	})
	testenv.Eventually(t, "retries that name the rule", func() bool { return seen.count(`verbs: ["list", "watch"]`) > 1 })
	closed.granted()
	testenv.Eventually(t, "a reconcile that works", func() bool { return seen.count("<nil>") > 0 })
}

func TestKeysOfANamespaceThatLeftRestUntilItJoinsAgain(t *testing.T) {
	t.Parallel()
	f, seen := newSelecting(t), &journal{}
	a, b := f.tenant("a").granted().join(), f.tenant("b").granted().join()
	f.tenant("ungranted").join()
	var crossFailures atomic.Int32
	f.manage(f.selecting(cache.Options{}), func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(
			reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				if _, err := f.reconciler(seen, &corev1.ConfigMap{})(ctx, req); err != nil {
					return reconcile.Result{}, fmt.Errorf("reading the key: %w", err)
				}
				if req.Name == "b" && a.get("a") != nil {
					crossFailures.Add(1)
					return reconcile.Result{}, a.get("a")
				}
				return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
			}))
	})
	testenv.Eventually(t, "both keys to run", func() bool { return seen.count("a=1") > 0 && seen.count("b=1") > 0 })

	a.leave()
	// Both keys fail. The one in another namespace would hear nothing of a return, so it is retried.
	testenv.Eventually(t, "retries of the other key", func() bool { return crossFailures.Load() >= 8 && seen.count("has left") > 0 })
	if n := seen.count("has left"); n != 1 || seen.count("not found") > 0 {
		t.Errorf("the key failed %d times, want once; all runs:\n%s", n, strings.Join(seen.all(), "\n"))
	}
	b.leave()
	f.must(f.other.Update(t.Context(), a.configMap("a", "2")))
	a.join()
	testenv.Eventually(t, "the key to run again", func() bool { return seen.count("a=2") > 0 })
}

func TestNewInformerIsRefusedWithWhatToUseInstead(t *testing.T) {
	t.Parallel()
	config, options := testenv.Config(t), cache.Options{NewInformer: toolscache.NewSharedIndexInformer}
	_, ofCache := cache.New(config, options)
	_, ofManager := manager.New(config, manager.Options{Cache: options})
	for _, err := range []error{ofCache, ofManager} {
		if text := fmt.Sprint(err); !strings.Contains(text, "cache.Options.NewInformer") || !strings.Contains(text, "source.Informer") {
			t.Errorf("got %v", err)
		}
	}
}
