package manager_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/manager"
)

// getFunc is a Reader that only gets.
type getFunc func(context.Context, client.ObjectKey, client.Object) error

func (f getFunc) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	return f(ctx, key, obj)
}

func (getFunc) List(context.Context, client.ObjectList, ...client.ListOption) error { panic("unused") }

// clientOn returns a client that has no manager, and must log no warning.
func clientOn(t *testing.T, config *rest.Config, reader client.Reader) client.Client {
	t.Helper()
	c, err := client.New(config, client.Options{
		Cache: &client.CacheOptions{Reader: reader},
		Log:   funcr.New(func(_, line string) { t.Errorf("the client logged %s", line) }, funcr.Options{}),
	})
	must(t, err)
	return c
}

func filledCache(t *testing.T, config *rest.Config, opts cache.Options) (cache.Cache, *running) {
	t.Helper()
	c, err := cache.New(config, opts)
	must(t, err)
	run := start(t, c)
	filled(t, c)
	return c, run
}

func TestEachCacheBehindAReaderShowsWritesFromBeforeItsFirstRead(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	tap := faultproxy.New(config)
	c, err := cluster.New(config, func(o *cluster.Options) { o.Cache, o.NewCache = inNamespace(ns), routingTo(cache.New) })
	must(t, err)
	start(t, c)
	filled(t, c.GetCache())
	writer := clientOn(t, config, c.GetCache())
	must(t, c.GetCache().List(t.Context(), &corev1.SecretList{}))
	defer tap.Hold()()

	must(t, writer.Create(t.Context(), valued(ns, "a", "new")))
	must(t, writer.List(t.Context(), &corev1.SecretList{}))
	wantValue(t, writer, ns, "a", "new")
}

func TestAReadThatAsksSeveralCachesShowsOwnWritesInAll(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	tap := faultproxy.New(config)
	first, _ := filledCache(t, config, inNamespace(ns))
	opts := inNamespace(ns)
	opts.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"team": "other"})
	second, _ := filledCache(t, config, opts)
	writer := clientOn(t, config, getFunc(func(ctx context.Context, key client.ObjectKey, obj client.Object) error {
		if first.Get(ctx, key, obj) == nil {
			return nil
		}
		return second.Get(ctx, key, obj)
	}))
	defer tap.Hold()()

	must(t, writer.Create(t.Context(), valued(ns, "a", "new")))
	wantValue(t, writer, ns, "a", "new")
}

// consulting looks up a Secret in a cache of Vane's before each Get from its own.
type consulting struct {
	cache.Cache
	secrets cache.Cache
}

func (c consulting) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	_ = c.secrets.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: "policy"}, &corev1.Secret{})
	return c.Cache.Get(ctx, key, obj, opts...)
}

func TestAWrappersOwnReadOfAnotherKindVouchesForNothing(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	leader := leadingPeer(t, ns)
	standby := newPeer(t, ns, func(o *manager.Options) {
		o.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
			routing, err := routingTo(newForeignCache)(config, opts)
			return consulting{routing, routing}, err
		}
	})
	standby.runs(standby.configMaps().Owns(&corev1.Secret{}), standby)
	testenv.Eventually(t, "the standby to watch Secrets", func() bool { return standby.requests("secrets", true) > 0 })
	must(t, leader.stop(t))
	standby.awaitNote("saw a old")
	for _, text := range []string{"reads from no cache of Vane's", "of the kind ConfigMap may miss the client's own writes"} {
		if lines := standby.noted(text); len(lines) != 1 {
			t.Errorf("want %q once, got %q", text, lines)
		}
	}
}

func TestAnIndexFunctionMayReadThroughAWrappedReader(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	c, _ := filledCache(t, config, inNamespace(ns))
	must(t, c.List(t.Context(), &corev1.SecretList{}))
	writer := clientOn(t, config, inField(c))
	must(t, writer.Create(t.Context(), valued(ns, "a", "new")))

	indexed := make(chan struct{})
	done := sync.OnceFunc(func() { close(indexed) })
	go func() {
		_ = c.IndexField(t.Context(), &corev1.ConfigMap{}, "secret", func(obj client.Object) []string {
			_ = writer.Get(t.Context(), client.ObjectKeyFromObject(obj), &corev1.Secret{})
			done()
			return nil
		})
	}()
	await(t, "the index function", indexed)
}

func TestAClientLetsGoOfCachesThatHaveStopped(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	var current cache.Cache
	writer := clientOn(t, config, getFunc(func(ctx context.Context, key client.ObjectKey, obj client.Object) error {
		return current.Get(ctx, key, obj)
	}))
	useAndStop := func() weak.Pointer[apiruntime.Scheme] {
		opts := inNamespace(ns)
		opts.Scheme = apiruntime.NewScheme() // lives as long as the cache
		must(t, corev1.AddToScheme(opts.Scheme))
		var run *running
		current, run = filledCache(t, config, opts)
		wantValue(t, writer, ns, "a", "")
		must(t, run.stop(t))
		return weak.Make(opts.Scheme)
	}
	first := useAndStop()
	useAndStop()
	testenv.Eventually(t, "the first cache to be freed", func() bool {
		runtime.GC()
		return first.Value() == nil
	})
	runtime.KeepAlive(writer)
}

func TestAReaderThatHonoursAnEndedContextIsNotRefused(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	tap := faultproxy.New(config)
	c, _ := filledCache(t, config, inNamespace(ns))
	careful := getFunc(func(ctx context.Context, key client.ObjectKey, obj client.Object) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return c.Get(ctx, key, obj)
	})
	writer, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: careful, EnableReadYourWritesConsistency: new(true)}})
	must(t, err)
	defer tap.Hold()()
	must(t, writer.Create(t.Context(), valued(ns, "a", "new")))
	wantValue(t, writer, ns, "a", "new")
}

// unreadable is a test's stand-in for a cache, which is never meant to be read.
type unreadable struct {
	client.Reader
	cache.Informers
}

func TestAStandbyAcceptsACacheThatCannotBeRead(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	p := newPeer(t, ns, func(o *manager.Options) {
		o.NewCache = wrapping(func(c cache.Cache) cache.Cache { return unreadable{Informers: c} })
		o.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}
	})
	p.runs(p.configMaps(), p).awaitNote("saw a old")
}

func TestTheWritesOfAnAddedClusterWithAWrappedCacheShowInTheManagers(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	tap := faultproxy.New(config)
	second, err := cluster.New(config, func(o *cluster.Options) { o.Cache, o.NewCache = inNamespace(ns), wrappedCaches["embedded"] })
	must(t, err)
	m := newManager(t, config, manager.Options{Cache: inNamespace(ns)}, second)
	start(t, m)
	await(t, "the start", m.Elected())
	filled(t, m.GetCache())
	defer tap.Hold()()

	must(t, second.GetClient().Create(t.Context(), valued(ns, "a", "new")))
	wantValue(t, m.GetClient(), ns, "a", "new")
}

func TestAnAddedClustersCacheNeedsOnlyItsOptionsToShowTheManagersWrites(t *testing.T) {
	t.Parallel()
	ns, config := testenv.Namespace(t), testenv.Config(t)
	tap := faultproxy.New(config)
	second, err := cluster.New(config, func(o *cluster.Options) {
		o.Cache, o.NewCache = inNamespace(ns), wrappedCaches["started with another context"]
	})
	must(t, err)
	m := newManager(t, config, manager.Options{Cache: inNamespace(ns)}, second)
	start(t, m)
	filled(t, second.GetCache())
	defer tap.Hold()()

	must(t, m.GetClient().Create(t.Context(), valued(ns, "a", "new")))
	wantValue(t, second.GetClient(), ns, "a", "new")
}
