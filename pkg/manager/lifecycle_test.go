package manager_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/healthz"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/webhook"
)

func inform(t *testing.T, c cache.Cache, obj client.Object) cache.Informer {
	t.Helper()
	informer, err := c.GetInformer(t.Context(), obj, cache.BlockUntilSynced(false))
	must(t, err)
	return informer
}

// control adds a controller for obj's kind, and counts its reconciles.
func control(t *testing.T, m manager.Manager, obj client.Object) *atomic.Int32 {
	t.Helper()
	var count atomic.Int32
	must(t, builder.ControllerManagedBy(m).For(obj).Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		count.Add(1)
		return reconcile.Result{}, nil
	})))
	return &count
}

func TestCancellingAtAnyStageLeavesNoGoroutine(t *testing.T) {
	stages := map[string]func(*testing.T, manager.Options){
		"before the start": func(t *testing.T, opts manager.Options) {
			j := newJob()
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			must(t, newManager(t, testenv.Config(t), opts, j).Start(ctx))
			if closed(j.started) {
				t.Error("leader work was started")
			}
		},
		"while a list hangs": func(t *testing.T, opts manager.Options) {
			config, asked := stallingSecrets(t)
			m := newManager(t, config, opts)
			inform(t, m.GetCache(), &corev1.Secret{})
			run := start(t, m)
			await(t, "the list", asked)
			must(t, run.stop(t))
		},
		"while a controller's kind is forbidden": func(t *testing.T, opts manager.Options) {
			opts.LeaderElectionConfig = testenv.Config(t)
			m := newManager(t, testenv.User(t, "nobody"), opts)
			control(t, m, &corev1.Secret{})
			run := start(t, m)
			await(t, "the election", m.Elected())
			must(t, run.stop(t))
		},
		"while a lease request hangs": func(t *testing.T, opts manager.Options) {
			var asked atomic.Bool
			opts.LeaderElectionConfig = stalling(t, func(*http.Request) bool { asked.Store(true); return true })
			run := start(t, newManager(t, testenv.Config(t), opts))
			testenv.Eventually(t, "the lease is asked for", asked.Load)
			must(t, run.stop(t))
		},
		"while leading": func(t *testing.T, opts manager.Options) {
			m := newManager(t, testenv.Config(t), opts)
			reconciles := control(t, m, &corev1.Namespace{})
			run := start(t, m)
			testenv.Eventually(t, "a reconcile runs", func() bool { return reconciles.Load() > 0 })
			m.GetEventRecorder("test").Eventf(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, nil, "Normal", "Seen", "Look", "seen")
			must(t, run.stop(t))
		},
	}
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			opts := electing(testenv.Namespace(t))
			opts.HealthProbeBindAddress, opts.PprofBindAddress, opts.Metrics.BindAddress = freeAddress(), "127.0.0.1:0", "127.0.0.1:0"
			opts.Controller = config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: time.Hour}
			// client-go pools connections for the whole process.
			before := []goleak.Option{
				goleak.IgnoreCurrent(),
				goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"),
				goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"),
			}

			stage(t, opts)

			goleak.VerifyNone(t, before...)
			l, err := net.Listen("tcp", opts.HealthProbeBindAddress)
			must(t, err)
			must(t, l.Close())
		})
	}
}

type webhookJob struct {
	webhook.Server
	*job
}

func (w webhookJob) Start(ctx context.Context) error { return w.job.Start(ctx) }

// leaderHooks is a webhook server that asks for the leader.
type leaderHooks struct{ webhookJob }

func (leaderHooks) NeedLeaderElection() bool { return true }

func TestAWebhookServerRunsOnAStandbyWithoutBeingAsked(t *testing.T) {
	stub, asking := newJob(), newJob()
	opts := electing(testenv.Namespace(t))
	opts.LeaderElectionConfig = stalling(t, func(*http.Request) bool { return true })
	opts.WebhookServer = webhookJob{job: stub} // Any call but Start panics.
	m := newManager(t, testenv.Config(t), opts, leaderHooks{webhookJob{job: asking}})
	m.GetWebhookServer()
	start(t, m)

	await(t, "the stub", stub.started)
	await(t, "the server that asks for the leader", asking.started)
}

// readyCache learns that it is ready from the manager's wait, as a wrapper for a readiness check does.
type readyCache struct {
	cache.Cache
	ready atomic.Bool
}

func (c *readyCache) WaitForCacheSync(ctx context.Context) bool {
	c.ready.Store(c.Cache.WaitForCacheSync(ctx))
	return c.ready.Load()
}

func TestACacheThatIsAddedLateIsWaitedForToo(t *testing.T) {
	m := newManager(t, testenv.Config(t), manager.Options{})
	run := start(t, m)
	await(t, "the start", m.Elected())

	inner, err := cache.New(testenv.Config(t), cache.Options{})
	must(t, err)
	late := &readyCache{Cache: inner}
	inform(t, late, &corev1.Namespace{})
	must(t, m.Add(late))
	testenv.Eventually(t, "the cache is ready", late.ready.Load)

	config, asked := stallingSecrets(t)
	stuck, err := cache.New(config, cache.Options{})
	must(t, err)
	inform(t, stuck, &corev1.Secret{})
	must(t, m.Add(stuck))
	await(t, "the list", asked)
	must(t, run.stop(t))
}

func TestProbesAndWebhooksStartBeforeCachesAndRunnablesAfter(t *testing.T) {
	config, asked := stallingSecrets(t)
	hooks, work, probes := newJob(), newJob(), freeAddress()
	m := newManager(t, config, manager.Options{
		HealthProbeBindAddress: probes,
		WebhookServer:          webhookJob{webhook.NewServer(webhook.Options{}), hooks},
	}, everywhere{work})
	must(t, m.AddReadyzCheck("ping", healthz.Ping))
	m.GetWebhookServer()
	inform(t, m.GetCache(), &corev1.Secret{})
	start(t, m)

	await(t, "the list", asked)
	await(t, "the webhook server", hooks.started)
	if status, body := get(probes, "/readyz"); status != http.StatusOK {
		t.Errorf("/readyz: %d %s", status, body)
	}
	if closed(work.started) || closed(m.Elected()) {
		t.Error("work began before the cache had synced")
	}
}

func TestWebhookServerRunsOnlyIfAskedFor(t *testing.T) {
	hooks := newJob()
	m := newManager(t, testenv.Config(t), manager.Options{WebhookServer: webhookJob{webhook.NewServer(webhook.Options{}), hooks}})
	start(t, m)
	await(t, "the start", m.Elected())
	if closed(hooks.started) {
		t.Fatal("started without GetWebhookServer")
	}
	m.GetWebhookServer()
	m.GetWebhookServer()
	await(t, "the webhook server", hooks.started)
}

func TestStoppingWorkStillHasItsCacheWebhooksAndProbes(t *testing.T) {
	ns := testenv.Namespace(t)
	work, finish := slowJob(t)
	hooks, probes := newJob(), freeAddress()
	m := newManager(t, testenv.Config(t), manager.Options{
		HealthProbeBindAddress: probes,
		WebhookServer:          webhookJob{webhook.NewServer(webhook.Options{}), hooks},
	}, work)
	must(t, m.AddHealthzCheck("ping", healthz.Ping))
	m.GetWebhookServer()
	run := start(t, m)
	await(t, "the work", work.started)
	run.cancel()
	await(t, "the work to be cancelled", work.cancelled)

	must(t, m.GetClient().Get(t.Context(), client.ObjectKey{Name: ns}, &corev1.Namespace{}))
	if status, _ := get(probes, "/healthz"); status != http.StatusOK || closed(hooks.cancelled) || closed(run.done) {
		t.Errorf("probe status %d, webhooks stopped %t, Start returned %t", status, closed(hooks.cancelled), closed(run.done))
	}
	wantError(t, m.Add(newJob()), "stopping")
	finish()
	must(t, run.wait(t))
	if !closed(hooks.cancelled) {
		t.Error("Start returned with the webhook server running")
	}
}

func TestAddedClustersAndCachesSyncBeforeRunnables(t *testing.T) {
	second, err := cluster.New(testenv.Config(t))
	must(t, err)
	bare, err := cache.New(testenv.Config(t), cache.Options{})
	must(t, err)
	a, b := inform(t, second.GetCache(), &corev1.Namespace{}), inform(t, bare, &corev1.Namespace{})

	seen := errors.New("both had synced")
	m := newManager(t, testenv.Config(t), manager.Options{}, everywhere{manager.RunnableFunc(func(context.Context) error {
		if a.HasSynced() && b.HasSynced() {
			return seen
		}
		return errors.New("started early")
	})}, second, bare)
	if err := start(t, m).wait(t); !errors.Is(err, seen) {
		t.Error(err)
	}
}

func TestKindThatCannotSyncHoldsNothingUpForGoodAndThenFailsStart(t *testing.T) {
	t.Parallel()
	work := newJob()
	opts := manager.Options{Controller: config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: time.Hour}}
	patient := newManager(t, testenv.User(t, "nobody"), opts, work)
	control(t, patient, &corev1.Secret{})
	start(t, patient)
	await(t, "the other work", work.started)

	// The controller comes after the refusal, so that its time limit races with nothing.
	opts.Controller.CacheSyncTimeout = 100 * time.Millisecond
	m := newManager(t, testenv.User(t, "nobody"), opts)
	inform(t, m.GetCache(), &corev1.Secret{})
	run := start(t, m)
	await(t, "the start in spite of the informer", m.Elected())
	control(t, m, &corev1.Secret{})
	if err := run.wait(t); !apierrors.IsForbidden(err) {
		t.Errorf("Start = %v, want the Forbidden", err)
	}
}

func TestListThatHangsFailsStartThroughItsController(t *testing.T) {
	stalled, _ := stallingSecrets(t)
	m := newManager(t, stalled, manager.Options{Controller: config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: 100 * time.Millisecond}})
	control(t, m, &corev1.Secret{})
	wantError(t, start(t, m).wait(t), "secret")
}

// A runnable that clears away whatever its lister lacks counts on this.
func TestRunnablesWaitForAnInformerWhoseFirstListIsInTrouble(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refusal *apierrors.StatusError
		limit   time.Duration
	}{
		"unavailable":                  {refusal: apierrors.NewServiceUnavailable("overloaded")},
		"not yet permitted":            {refusal: apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no Role yet"))},
		"slower than CacheSyncTimeout": {limit: time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "a")
			p := newPeer(t, ns, func(o *manager.Options) { o.Controller.CacheSyncTimeout = c.limit })
			store := inform(t, p.GetCache(), &corev1.ConfigMap{}).(toolscache.SharedIndexInformer).GetStore()
			trouble, over := context.WithTimeout(t.Context(), time.Second)
			defer over()
			p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if c.refusal != nil && trouble.Err() == nil {
					return faultproxy.Refuse(req, c.refusal.ErrStatus)
				}
				<-trouble.Done()
				return server.RoundTrip(req)
			})
			must(t, p.Add(everywhere{manager.RunnableFunc(func(context.Context) error {
				return fmt.Errorf("found %d", len(store.List()))
			})}))
			wantError(t, start(t, p.Manager).wait(t), "found 1")
		})
	}
}

// A receiver that hands its last requests to the leader's work counts on this.
func TestLeadersWorkGoesOnUntilThatOfEveryReplicaHasReturned(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	receiver, finish := slowJob(t)
	work := newJob()
	run := start(t, newManager(t, testenv.Config(t), electing(ns), work, everywhere{receiver}))
	await(t, "the work", work.started)
	run.cancel()
	await(t, "the receiver to be cancelled", receiver.cancelled)
	if awaitRenewals(t, ns, 200*time.Millisecond); closed(work.cancelled) {
		t.Error("the leader's work was stopped first")
	}
	finish()
	must(t, run.wait(t))
}

func TestFailingRunnableStopsTheOthersAndIsReturned(t *testing.T) {
	work, broken := newJob(), errors.New("broken")
	m := newManager(t, testenv.Config(t), manager.Options{}, work, manager.RunnableFunc(func(context.Context) error { return nil }))
	run := start(t, m)
	await(t, "the work", work.started)
	must(t, m.Add(manager.RunnableFunc(func(context.Context) error { return broken })))
	if err := run.wait(t); !errors.Is(err, broken) || !closed(work.cancelled) {
		t.Errorf("Start = %v, other work cancelled: %t", err, closed(work.cancelled))
	}
	wantError(t, m.Start(t.Context()), "already started")
}

func TestErrorsCausedByTheStopDoNotFailIt(t *testing.T) {
	m := newManager(t, testenv.Config(t), manager.Options{}, manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		return errors.New("interrupted")
	}))
	run := start(t, m)
	await(t, "the start", m.Elected())
	must(t, run.stop(t))
}

func TestZeroShutdownTimeoutDoesNotWait(t *testing.T) {
	work, _ := slowJob(t)
	run := start(t, newManager(t, testenv.Config(t), manager.Options{GracefulShutdownTimeout: new(time.Duration(0))}, work))
	await(t, "the work", work.started)
	must(t, run.stop(t))
	await(t, "the work to be cancelled", work.cancelled)
}

func TestRunnablesGetTheBaseContextsValues(t *testing.T) {
	type key struct{}
	m := newManager(t, testenv.Config(t), manager.Options{BaseContext: func() context.Context {
		return context.WithValue(context.Background(), key{}, "from the base")
	}}, manager.RunnableFunc(func(ctx context.Context) error {
		value, _ := ctx.Value(key{}).(string)
		return errors.New(value)
	}))
	wantError(t, start(t, m).wait(t), "from the base")
}

func TestProbesGetTheBaseContextsValues(t *testing.T) {
	type key struct{}
	address := freeAddress()
	m := newManager(t, testenv.Config(t), manager.Options{HealthProbeBindAddress: address, BaseContext: func() context.Context {
		return context.WithValue(context.Background(), key{}, "from the base")
	}})
	must(t, m.AddHealthzCheck("value", func(r *http.Request) error { return fmt.Errorf("%v", r.Context().Value(key{})) }))
	start(t, m)
	if _, body := get(address, "/healthz/value"); !strings.Contains(body, "from the base") {
		t.Errorf("got %q", body)
	}
}

func TestEndOfTheBaseContextStopsTheManager(t *testing.T) {
	base, cancel := context.WithCancel(t.Context())
	defer cancel()
	m := newManager(t, testenv.Config(t), manager.Options{BaseContext: func() context.Context { return base }})
	run := start(t, m)
	await(t, "the start", m.Elected())
	cancel()
	must(t, run.wait(t))
}

func TestMisuseIsRefused(t *testing.T) {
	_, err := manager.New((*rest.Config)(nil), manager.Options{})
	wantError(t, err, "must specify Config")

	m := newManager(t, testenv.Config(t), manager.Options{})
	wantError(t, m.Add(nil), "nil")
	wantError(t, m.AddHealthzCheck("empty", nil), "nil")
	start(t, m)
	await(t, "the start", m.Elected())
	wantError(t, m.AddReadyzCheck("late", healthz.Ping), "already started")
	wantError(t, m.AddMetricsServerExtraHandler("/late", http.NotFoundHandler()), "already started")
}
