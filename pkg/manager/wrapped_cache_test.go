package manager_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

type embeddedCache struct{ cache.Cache }

// fieldCache has no embedded field, and lets route choose a cache for each object.
type fieldCache struct {
	all   []cache.Cache
	route func(obj any) cache.Cache
}

func inField(c cache.Cache) *fieldCache {
	return &fieldCache{all: []cache.Cache{c}, route: func(any) cache.Cache { return c }}
}

func (f *fieldCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return f.route(obj).Get(ctx, key, obj, opts...)
}

func (f *fieldCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return f.route(list).List(ctx, list, opts...)
}

func (f *fieldCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := f.route(obj).GetInformer(ctx, obj, opts...)
	return struct{ cache.Informer }{informer}, err
}

func (f *fieldCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	return f.route(nil).GetInformerForKind(ctx, gvk, opts...)
}

func (f *fieldCache) RemoveInformer(ctx context.Context, obj client.Object) error {
	return f.route(obj).RemoveInformer(ctx, obj)
}

func (f *fieldCache) IndexField(ctx context.Context, obj client.Object, field string, values client.IndexerFunc) error {
	return f.route(obj).IndexField(ctx, obj, field, values)
}

func (f *fieldCache) Start(ctx context.Context) error {
	var all errgroup.Group
	for _, c := range f.all {
		all.Go(func() error { return c.Start(ctx) })
	}
	return all.Wait()
}

func (f *fieldCache) WaitForCacheSync(ctx context.Context) bool {
	return !slices.ContainsFunc(f.all, func(c cache.Cache) bool { return !c.WaitForCacheSync(ctx) })
}

// routingCache embeds a cache that it never asks for ConfigMaps.
type routingCache struct {
	cache.Cache
	routed *fieldCache
}

func routeConfigMaps(main, other cache.Cache) cache.Cache {
	return routingCache{main, &fieldCache{all: []cache.Cache{main, other}, route: func(obj any) cache.Cache {
		switch obj.(type) {
		case *corev1.ConfigMap, *corev1.ConfigMapList:
			return other
		}
		return main
	}}}
}

func (r routingCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return r.routed.Get(ctx, key, obj, opts...)
}

func (r routingCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return r.routed.List(ctx, list, opts...)
}

func (r routingCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	return r.routed.GetInformer(ctx, obj, opts...)
}

func (r routingCache) Start(ctx context.Context) error { return r.routed.Start(ctx) }
func (r routingCache) WaitForCacheSync(ctx context.Context) bool {
	return r.routed.WaitForCacheSync(ctx)
}

// deafStart starts a cache with a context that has no values.
type deafStart struct{ cache.Cache }

func (d deafStart) Start(ctx context.Context) error { return d.Cache.Start(valueless{ctx}) }

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// foreignCache stands for another library's: nothing of Vane's is seen through it.
type foreignCache struct{ deafStart }

func newForeignCache(config *rest.Config, opts cache.Options) (cache.Cache, error) {
	c, err := cache.New(config, ownOptions(opts))
	return foreignCache{deafStart{c}}, err
}

func (f foreignCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return f.Cache.Get(valueless{ctx}, key, obj, opts...)
}

func (f foreignCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return f.Cache.List(valueless{ctx}, list, opts...)
}

// ownOptions are those of a NewCache that passes on only what it knows.
func ownOptions(opts cache.Options) cache.Options {
	return cache.Options{Scheme: opts.Scheme, Mapper: opts.Mapper, DefaultNamespaces: opts.DefaultNamespaces}
}

func wrapping(wrap func(cache.Cache) cache.Cache) cache.NewCacheFunc {
	return func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		c, err := cache.New(config, opts)
		return wrap(c), err
	}
}

func routingTo(newOther cache.NewCacheFunc) cache.NewCacheFunc {
	return func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		main, err := cache.New(config, opts)
		if err != nil {
			return nil, err
		}
		other, err := newOther(config, opts)
		return routeConfigMaps(main, other), err
	}
}

func withOwnOptions(config *rest.Config, opts cache.Options) (cache.Cache, error) {
	c, err := cache.New(config, ownOptions(opts))
	return inField(c), err
}

var wrappedCaches = map[string]cache.NewCacheFunc{
	"embedded":                     wrapping(func(c cache.Cache) cache.Cache { return embeddedCache{c} }),
	"in a named field":             wrapping(func(c cache.Cache) cache.Cache { return inField(c) }),
	"twice":                        wrapping(func(c cache.Cache) cache.Cache { return &embeddedCache{inField(c)} }),
	"started with another context": wrapping(func(c cache.Cache) cache.Cache { return deafStart{c} }),
	"made with its own options":    withOwnOptions,
	"routed to a second cache":     routingTo(withOwnOptions),
}

func requireOwnWrites(o *manager.Options) {
	o.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
}

// wantValue checks a ConfigMap. An empty value means that it is absent.
func wantValue(t *testing.T, from client.Reader, ns, name, want string) {
	t.Helper()
	var cm corev1.ConfigMap
	err := from.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: name}, &cm)
	if must(t, client.IgnoreNotFound(err)); cm.Data["value"] != want || apierrors.IsNotFound(err) != (want == "") {
		t.Errorf("%s has the value %q, want %q", name, cm.Data["value"], want)
	}
}

func TestAWrappedCacheIsWarmedCaughtUpAndShowsOwnWrites(t *testing.T) {
	t.Parallel()
	for name, newCache := range wrappedCaches {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "changed", "deleted")
			wrap := func(o *manager.Options) { o.NewCache = newCache }
			leader, standby := newPeer(t, ns, wrap, requireOwnWrites), newPeer(t, ns, wrap)
			leader.runs(leader.configMaps(), leader).awaitNote("saw deleted old")
			standby.runs(standby.configMaps(), standby).awaitWarmth()
			defer leader.tap.Hold()()
			defer standby.tap.Hold()()

			lists := leader.requests("configmaps", false)
			must(t, leader.GetClient().Update(t.Context(), valued(ns, "changed", "new")))
			must(t, leader.GetClient().Delete(t.Context(), valued(ns, "deleted", "")))
			wantValue(t, leader.GetClient(), ns, "changed", "new")
			wantValue(t, leader.GetClient(), ns, "deleted", "")
			if more := leader.requests("configmaps", false) - lists; more > 0 {
				t.Errorf("reading its own writes took %d lists", more)
			}

			must(t, leader.stop(t))
			standby.awaitNote("saw changed new")
			standby.wantNoNote(" old")
			leader.wantNoNote("Warning")
			standby.wantNoNote("Warning")
		})
	}
}

func TestAKindThatIsRoutedToAnotherLibrarysCacheIsNotVouchedFor(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a", "b")
	leader := leadingPeer(t, ns)
	route := func(o *manager.Options) { o.NewCache = routingTo(newForeignCache) }
	standby := newPeer(t, ns, route)
	standby.runs(standby.configMaps().Owns(&corev1.Secret{}), standby)
	testenv.Eventually(t, "the standby to watch Secrets", func() bool { return standby.requests("secrets", true) > 0 })
	if n := standby.requests("configmaps", true); n > 0 {
		t.Errorf("the standby has %d watches of a kind that can't catch up", n)
	}
	must(t, leader.stop(t))
	standby.awaitNote("saw a old")
	standby.awaitNote("saw b old")
	for _, text := range []string{"reads from no cache of Vane's", "of the kind ConfigMap may miss the client's own writes"} {
		if lines := standby.noted(text); len(lines) != 1 {
			t.Errorf("want %q once, got %q", text, lines)
		}
	}

	strict := newPeer(t, ns, route, requireOwnWrites)
	start(t, strict)
	strict.GetCache().WaitForCacheSync(t.Context())
	must(t, strict.GetClient().List(t.Context(), &corev1.SecretList{}))
	wantError(t, strict.GetClient().List(t.Context(), &corev1.ConfigMapList{}), "of the kind ConfigMap can't show the client's writes")
}

func TestAnotherLibrarysCacheIsLoggedOnceOrRefused(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	p := newPeer(t, ns, func(o *manager.Options) { o.NewCache = newForeignCache })
	p.runs(p.configMaps(), p).awaitNote("saw a old")
	if lines := p.noted("Warning"); len(lines) != 1 || !strings.Contains(lines[0], "the cache is not Vane's") {
		t.Errorf("got the warnings %q", lines)
	}

	opts := manager.Options{NewCache: newForeignCache}
	requireOwnWrites(&opts)
	_, err := manager.New(testenv.Config(t), opts)
	wantError(t, err, "EnableReadYourWritesConsistency is true, but reads through manager_test.foreignCache")
}

func TestTrackReadsSeesThroughAWrappedCache(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "reader", "read")
	p := newPeer(t, ns, func(o *manager.Options) { o.NewCache = wrappedCaches["routed to a second cache"] })
	var saw atomic.Value
	p.runs(p.configMaps().TrackReads(), reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		var cm corev1.ConfigMap
		err := p.GetClient().Get(ctx, client.ObjectKey{Namespace: ns, Name: "read"}, &cm)
		if req.Name == "reader" {
			saw.Store(cm.Data["value"])
		}
		return reconcile.Result{}, err
	}))
	testenv.Eventually(t, "the first run", func() bool { return saw.Load() == "old" })
	must(t, direct(t).Update(t.Context(), valued(ns, "read", "new")))
	testenv.Eventually(t, "the reader to be woken", func() bool { return saw.Load() == "new" })
	p.wantNoNote("Warning")
}

// filled waits for the start of a cache, and has it watch ConfigMaps.
func filled(t *testing.T, c cache.Cache) {
	t.Helper()
	if !c.WaitForCacheSync(t.Context()) {
		t.Fatal("the cache has not synced")
	}
	must(t, c.List(t.Context(), &corev1.ConfigMapList{}))
}

func inNamespace(ns string) cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{ns: {}}}
}

func TestAClientWithoutAManagerReadsItsWritesThroughAWrapper(t *testing.T) {
	t.Parallel()
	for name, required := range map[string]*bool{"by default": nil, "as asked": new(true)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, config := testenv.Namespace(t), testenv.Config(t)
			tap := faultproxy.New(config)
			c, err := cache.New(config, inNamespace(ns))
			must(t, err)
			reader := struct{ client.Reader }{inField(c)}
			writer, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: reader, EnableReadYourWritesConsistency: required}})
			must(t, err)
			start(t, c)
			filled(t, c)
			defer tap.Hold()()
			for _, name := range []string{"before-the-first-read", "after-it"} {
				must(t, writer.Create(t.Context(), valued(ns, name, "new")))
				wantValue(t, writer, ns, name, "new")
			}
		})
	}
}

func TestAddedCachesShowTheManagersWrites(t *testing.T) {
	t.Parallel()
	ownClient := func(config *rest.Config, o client.Options) (client.Client, error) {
		c, err := client.New(config, client.Options{Cache: o.Cache})
		return &struct{ client.Client }{c}, err
	}
	for name, opts := range map[string]manager.Options{
		"plain": {}, "with a cache and a client of own options": {NewCache: withOwnOptions, NewClient: ownClient},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, config := testenv.Namespace(t), testenv.Config(t)
			tap := faultproxy.New(config)
			bare, err := cache.New(config, inNamespace(ns))
			must(t, err)
			otherRoute := testenv.Config(t)
			otherTap := faultproxy.New(otherRoute)
			second, err := cluster.New(otherRoute, func(o *cluster.Options) { o.Cache, o.NewCache = inNamespace(ns), wrappedCaches["twice"] })
			must(t, err)
			opts.Cache = inNamespace(ns)
			m := newManager(t, config, opts, inField(bare), second)
			start(t, m)
			await(t, "the start", m.Elected())
			filled(t, bare)
			filled(t, second.GetCache())
			wantValue(t, m.GetClient(), ns, "a", "")
			defer tap.Hold()()
			defer otherTap.Hold()()

			must(t, m.GetClient().Create(t.Context(), valued(ns, "a", "new")))
			wantValue(t, bare, ns, "a", "new")
			wantValue(t, second.GetClient(), ns, "a", "new")
		})
	}
}

// behindOneAddress returns configs that differ only in a token, by which a proxy chooses the server.
func behindOneAddress(t *testing.T, servers ...*rest.Config) (configs []*rest.Config) {
	routes := map[string]http.Handler{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		route := routes[req.Header.Get("Authorization")]
		req.Header.Del("Authorization")
		route.ServeHTTP(w, req)
	}))
	t.Cleanup(proxy.Close)
	for _, server := range servers {
		target, err := url.Parse(server.Host)
		must(t, err)
		route := httputil.NewSingleHostReverseProxy(target)
		route.FlushInterval = -1
		route.Transport, err = rest.TransportFor(server)
		must(t, err)
		routes["Bearer "+target.Port()] = route
		configs = append(configs, &rest.Config{Host: proxy.URL, BearerToken: target.Port()})
	}
	return configs
}

func TestAWriteDoesNotShowInAnotherClusterBehindTheSameAddress(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	configs := behindOneAddress(t, testenv.Config(t), testenv.SecondServer(t))

	second, err := cluster.New(configs[1], func(o *cluster.Options) { o.Name, o.Cache = "second", inNamespace(ns) })
	must(t, err)
	m := newManager(t, configs[0], manager.Options{Cache: inNamespace(ns)}, second)
	start(t, m)
	filled(t, m.GetCache())
	filled(t, second.GetCache())

	// Only a version that the other cache has yet to see could pass for one of its own.
	for i := 0; i == 0 || !isAhead(t, m, second, ns); i++ {
		must(t, m.GetClient().Create(t.Context(), valued(ns, fmt.Sprint("filler", i), "")))
	}
	must(t, m.GetClient().Create(t.Context(), valued(ns, "a", "new")))
	wantValue(t, m.GetClient(), ns, "a", "new")
	wantValue(t, second.GetClient(), ns, "a", "")
}

func isAhead(t *testing.T, first, second cluster.Cluster, ns string) bool {
	var versions [2]int
	for i, c := range []cluster.Cluster{first, second} {
		var list corev1.SecretList
		must(t, c.GetAPIReader().List(t.Context(), &list, client.InNamespace(ns)))
		var err error
		versions[i], err = strconv.Atoi(list.ResourceVersion)
		must(t, err)
	}
	return versions[0] > versions[1]
}

func TestACacheOfAnotherClusterCannotShowOwnWrites(t *testing.T) {
	t.Parallel()
	other, err := cluster.New(&rest.Config{Host: "https://127.0.0.1:1"}, func(o *cluster.Options) { o.Name = "edge" })
	must(t, err)
	_, err = client.New(testenv.Config(t), client.Options{Cache: &client.CacheOptions{Reader: other.GetCache(), EnableReadYourWritesConsistency: new(true)}})
	wantError(t, err, "the cache watches the cluster edge, and the client writes to https://127.0.0.1:")
}
