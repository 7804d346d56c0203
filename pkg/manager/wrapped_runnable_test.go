package manager_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// wrappingManager passes each runnable through wrap, which may return nil to leave it out.
type wrappingManager struct {
	manager.Manager
	wrap func(manager.Runnable) manager.Runnable
}

func (m wrappingManager) Add(r manager.Runnable) error {
	if r = m.wrap(r); r == nil {
		return nil
	}
	return m.Manager.Add(r)
}

// ownDefaults doesn't pass on the manager's options for controllers.
type ownDefaults struct{ manager.Manager }

func (ownDefaults) GetControllerOptions() config.Controller {
	return config.Controller{SkipNameValidation: new(true)}
}

func onlyStart(r manager.Runnable) manager.Runnable { return manager.RunnableFunc(r.Start) }

// mayHoldAController has a standby fill the caches of all sources that it knows of.
var mayHoldAController = manager.RunnableFunc(func(context.Context) error { return nil })

func configMapSource(p *peer) source.SyncingSource {
	return source.Kind[client.Object](p.GetCache(), &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{})
}

func wrappedOnAWrappedCache(p *peer) source.Source {
	return source.Func(source.Kind[client.Object](struct{ cache.Cache }{p.GetCache()}, &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{}).Start)
}

func forConfigMaps(m manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(m).For(&corev1.ConfigMap{})
}

func watching(p *peer, src source.Source) *builder.Builder {
	return builder.ControllerManagedBy(p.Manager).Named("raw").WatchesRawSource(src)
}

// addUnmanaged adds a controller that has never seen the manager, in a wrapper.
func addUnmanaged(p *peer, enableWarmup *bool) error {
	c, err := controller.NewUnmanaged("unmanaged", controller.Options{
		Reconciler: p, SkipNameValidation: new(true), EnableWarmup: enableWarmup, Logger: p.GetLogger(),
	})
	must(p.t, err)
	must(p.t, c.Watch(configMapSource(p)))
	return p.Add(struct{ manager.Runnable }{c})
}

func TestAStandbyWarmsWrappedSourcesAndControllers(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(p *peer) error{
		"an embedded source": func(p *peer) error {
			return watching(p, struct{ source.SyncingSource }{configMapSource(p)}).Complete(p)
		},
		"a source in a function": func(p *peer) error { return watching(p, source.Func(configMapSource(p).Start)).Complete(p) },
		"a manager that wraps runnables": func(p *peer) error {
			return forConfigMaps(wrappingManager{p.Manager, onlyStart}).Complete(p)
		},
		"a manager that does so twice": func(p *peer) error {
			return forConfigMaps(wrappingManager{wrappingManager{p.Manager, onlyStart}, onlyStart}).Complete(p)
		},
		"a manager with its own defaults": func(p *peer) error { return forConfigMaps(ownDefaults{p.Manager}).Complete(p) },
		"an unmanaged controller":         func(p *peer) error { return addUnmanaged(p, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "a")
			leader, standby := leadingPeer(t, ns), newPeer(t, ns)
			must(t, setUp(standby))
			standby.running = start(t, standby.Manager)
			standby.awaitWarmth()
			defer standby.tap.Hold()()
			must(t, leader.GetClient().Update(t.Context(), valued(ns, "a", "new")))
			standby.wantNoNote("Starting EventSource")

			must(t, leader.stop(t))
			standby.awaitNote("saw a new")
			standby.wantNoNote("saw a old")
			standby.wantNoNote("Warning")
			standby.wantNoNote("can't tell")
		})
	}
}

func TestAStandbyLeavesColdWhatIsNotToBeWarmed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setUp func(p *peer) error
		log   string
	}{
		"a wrapped source with EnableWarmup false": {setUp: func(p *peer) error {
			return watching(p, source.Func(configMapSource(p).Start)).WithOptions(controller.Options{EnableWarmup: new(false)}).Complete(p)
		}},
		"a wrapped controller with EnableWarmup false": {setUp: func(p *peer) error { return addUnmanaged(p, new(false)) }},
		"a controller that the manager's wrapper leaves out": {setUp: func(p *peer) error {
			return forConfigMaps(wrappingManager{p.Manager, func(manager.Runnable) manager.Runnable { return nil }}).Complete(p)
		}},
		"a source that is never used, where nothing is wrapped": {setUp: func(p *peer) error {
			configMapSource(p)
			return nil
		}},
		"a source that is made when it starts": {log: "can't tell what a source reads", setUp: func(p *peer) error {
			return watching(p, source.Func(func(ctx context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
				return configMapSource(p).Start(ctx, q)
			})).Complete(p)
		}},
		"a wrapped source on a wrapped cache": {log: "can't tell what a source reads", setUp: func(p *peer) error {
			return watching(p, wrappedOnAWrappedCache(p)).Complete(p)
		}},
		"the same, and a manager that hides itself both ways": {log: "can't tell what a source reads", setUp: func(p *peer) error {
			hidden := ownDefaults{wrappingManager{p.Manager, onlyStart}}
			return builder.ControllerManagedBy(hidden).Named("raw").WatchesRawSource(wrappedOnAWrappedCache(p)).Complete(p)
		}},
		"a manager that hides itself both ways": {log: "since it reached the manager in a wrapper", setUp: func(p *peer) error {
			return forConfigMaps(ownDefaults{wrappingManager{p.Manager, onlyStart}}).Complete(p)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			leader, standby := leadingPeer(t, ns), newPeer(t, ns)
			must(t, c.setUp(standby))
			standby.runs(builder.ControllerManagedBy(standby.Manager).For(&corev1.Secret{}), standby)
			testenv.Eventually(t, "the standby to watch Secrets", func() bool { return standby.requests("secrets", true) > 0 })
			awaitRenewals(t, ns, 500*time.Millisecond)
			if n := standby.requests("configmaps", true); n > 0 {
				t.Errorf("the standby has %d watches", n)
			}
			if must(t, leader.stop(t)); c.log != "" {
				standby.awaitNote(c.log)
				if lines := standby.noted(c.log); len(lines) != 1 {
					t.Errorf("want one line, got %q", lines)
				}
			}
		})
	}
}

func TestTheInformerOfASourceThatNeverStartsIsDropped(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	leader := leadingPeer(t, ns)
	config, asked := stallingSecrets(t)
	standby := &peer{t: t, ns: ns, tap: faultproxy.New(config)}
	opts := electing(ns)
	opts.Cache, opts.Controller.CacheSyncTimeout = inNamespace(ns), 100*time.Millisecond
	standby.Manager = newManager(t, config, opts)
	configMapSource(standby)
	source.Kind(standby.GetCache(), &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})
	must(t, standby.Add(mayHoldAController))
	start(t, standby.Manager)
	await(t, "the standby to list", asked)
	testenv.Eventually(t, "the standby to watch", func() bool { return standby.tap.OpenWatches() > 0 && standby.requests("configmaps", true) > 0 })
	if !standby.GetCache().WaitForCacheSync(t.Context()) {
		t.Error("a kind that nobody has asked for holds up the cache")
	}
	must(t, leader.stop(t))
	await(t, "the election", standby.Elected())
	testenv.Eventually(t, "the watches to end", func() bool { return standby.tap.OpenWatches() == 0 })
}

func TestAForbiddenKindIsNoErrorUntilItsSourceStarts(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	leader := leadingPeer(t, ns)
	var reported atomic.Int32
	standby := newPeer(t, ns, func(o *manager.Options) {
		o.Cache.DefaultWatchErrorHandler = func(context.Context, *toolscache.Reflector, error) { reported.Add(1) }
	})
	standby.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/configmaps") {
			return faultproxy.Refuse(req, apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no role")).ErrStatus)
		}
		return server.RoundTrip(req)
	})
	standby.runs(watching(standby, source.Func(configMapSource(standby).Start)), standby)
	testenv.Eventually(t, "several refusals", func() bool { return standby.requests("configmaps", true)+standby.requests("configmaps", false) > 3 })
	if n := reported.Load(); n > 0 {
		t.Errorf("%d errors were reported of a kind that the program may never watch", n)
	}
	must(t, leader.stop(t))
	testenv.Eventually(t, "the error", func() bool { return reported.Load() > 0 })
}

func TestEnableWarmupIsKeptThroughAWrapperOrReported(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	leader, standby := leadingPeer(t, ns), newPeer(t, ns)
	must(t, addUnmanaged(standby, new(true)))
	standby.runs(forConfigMaps(wrappingManager{standby.Manager, onlyStart}).WithOptions(controller.Options{EnableWarmup: new(true)}), standby)
	standby.awaitNote(`"Starting EventSource" "controller"="configmap"`)
	must(t, leader.stop(t))
	standby.awaitNote(`must pass on Warmup" "error"=null "controller"="unmanaged"`)
	standby.wantNoNote(`must pass on Warmup" "error"=null "controller"="configmap"`)
}

// counted is a wrapper that passes on where its runnable is to run.
type counted struct {
	inner  manager.Runnable
	starts *atomic.Int32
}

func (c counted) Start(ctx context.Context) error {
	c.starts.Add(1)
	return c.inner.Start(ctx)
}

func (c counted) NeedLeaderElection() bool {
	return c.inner.(manager.LeaderElectionRunnable).NeedLeaderElection()
}

func TestAShardedControllerGoesThroughAnOverriddenAdd(t *testing.T) {
	t.Parallel()
	var starts atomic.Int32
	count := func(r manager.Runnable) manager.Runnable { return counted{r, &starts} }
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	p := newPeer(t, ns)
	p.runs(forConfigMaps(wrappingManager{p.Manager, count}).Sharded(), p).awaitNote("saw a old")
	if starts.Load() != 1 {
		t.Errorf("the wrapper was started %d times", starts.Load())
	}

	hidden := newPeer(t, testenv.Namespace(t))
	hidden.runs(forConfigMaps(wrappingManager{hidden.Manager, onlyStart}).Sharded(), hidden)
	wantError(t, hidden.wait(t), "must pass on NeedLeaderElection")

	unreachable := ownDefaults{wrappingManager{newPeer(t, ns).Manager, count}}
	wantError(t, forConfigMaps(unreachable).Sharded().Complete(p), "must pass on the result of GetControllerOptions")
}

func TestTheCacheOfAnAddedManagerIsWarmedAndCaughtUp(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	leader, standby := leadingPeer(t, ns), newPeer(t, ns)
	inner := newPeer(t, ns, func(o *manager.Options) { o.LeaderElection = false })
	must(t, standby.Add(inner.Manager))
	standby.runs(watching(standby, configMapSource(inner)), inner)
	await(t, "the inner manager", inner.Elected())
	filled(t, inner.GetCache())
	defer inner.tap.Hold()()
	must(t, leader.GetClient().Update(t.Context(), valued(ns, "a", "new")))

	must(t, leader.stop(t))
	standby.awaitNote("saw a ")
	standby.wantNoNote("saw a old")
	standby.wantNoNote("Warning")
}

func TestAManagerInsideALeadersWorkRunsShardedControllers(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	outer, contexts := newPeer(t, testenv.Namespace(t)), make(chan context.Context, 1)
	must(t, outer.Add(manager.RunnableFunc(func(ctx context.Context) error {
		contexts <- ctx
		return nil
	})))
	start(t, outer.Manager)
	leading := <-contexts
	inner := newPeer(t, ns, func(o *manager.Options) { o.BaseContext = func() context.Context { return leading } })
	inner.runs(inner.configMaps().Sharded(), inner)
	testenv.Eventually(t, "a reconcile", func() bool { return closed(inner.done) || len(inner.noted("saw a old")) > 0 })
	must(t, inner.stop(t))
}

func TestAStandbyHasNothingToSayOfAnInformerSource(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	leadingPeer(t, ns)
	standby := newPeer(t, ns)
	informer, err := standby.GetCache().GetInformer(t.Context(), &corev1.ConfigMap{})
	must(t, err)
	// The standby looks at the sources in order.
	standby.runs(watching(standby, &source.Informer{Informer: informer, Handler: &handler.EnqueueRequestForObject{}}).
		WatchesRawSource(source.Kind(standby.GetCache(), &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})), standby)
	testenv.Eventually(t, "the standby to watch Secrets", func() bool { return standby.requests("secrets", true) > 0 })
	standby.wantNoNote("can't tell")
}
