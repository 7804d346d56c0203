package manager_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/healthz"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/webhook"
)

// draining gives a peer a DrainTimeout. One of an hour doesn't pass in a test.
func draining(d time.Duration) func(*manager.Options) {
	return func(o *manager.Options) { o.DrainTimeout = d }
}

// untilCancelled is a reconciler that returns only its context's end.
func (p *peer) untilCancelled() reconcile.Func {
	return func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		p.note("began")
		<-ctx.Done()
		return reconcile.Result{}, ctx.Err()
	}
}

// heldWrite returns work that writes the ConfigMap name once finish is called.
func (p *peer) heldWrite(name string) (work func(context.Context), finish func()) {
	held, finish := context.WithCancel(p.t.Context())
	return func(ctx context.Context) {
		p.note("began")
		<-held.Done()
		p.note("wrote: %v", errors.Join(ctx.Err(), p.GetClient().Update(ctx, valued(p.ns, name, "last"))))
	}, finish
}

// onKey returns a reconciler that calls work for one key, and is the peer's own for the rest.
func (p *peer) onKey(name string, work func(context.Context)) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if req.Name != name {
			return p.Reconcile(ctx, req)
		}
		work(ctx)
		return reconcile.Result{}, nil
	}
}

func wantStatus(t *testing.T, address, path string, want int) {
	t.Helper()
	if status, body := get(address, path); status != want {
		t.Errorf("%s answers %d %q, want %d", path, status, body, want)
	}
}

func TestAStopCancelsReconcilesAndThatIsNoError(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(ctx context.Context, p *peer) error{
		"in a request": func(ctx context.Context, p *peer) error {
			p.note("began")
			return p.GetAPIReader().List(ctx, &corev1.SecretList{})
		},
		"in a read of a cache that has not synced": func(ctx context.Context, p *peer) error {
			p.note("began")
			return p.GetClient().List(ctx, &corev1.SecretList{})
		},
		"before a write": func(ctx context.Context, p *peer) error {
			p.note("began")
			<-ctx.Done()
			return p.GetClient().Update(ctx, valued(p.ns, "a", "new"))
		},
		"in client-go's rate limiter": func(ctx context.Context, p *peer) error {
			config := testenv.Config(p.t)
			config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(1e-6, 1)
			c, err := client.New(config, client.Options{Mapper: p.GetRESTMapper()})
			config.RateLimiter.Accept()
			p.note("began")
			return errors.Join(err, c.Update(ctx, valued(p.ns, "a", "new")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, testenv.Namespace(t))
			createAll(t, p.ns, "old", "a")
			p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if strings.HasSuffix(req.URL.Path, "/secrets") {
					<-req.Context().Done()
					return nil, req.Context().Err()
				}
				return server.RoundTrip(req)
			})
			must(t, p.Add(manager.RunnableFunc(func(ctx context.Context) error {
				<-ctx.Done()
				return errors.New("flushing: " + ctx.Err().Error())
			})))
			p.runs(p.configMaps(), reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
				return reconcile.Result{}, call(ctx, p)
			})).awaitNote("began")
			must(t, p.stop(t))
			p.wantNoNote(`"error"=`)
			p.awaitNote("Reconcile cancelled")
		})
	}
}

func TestADrainFinishesRunningReconcilesUnderTheLeaseAndBeginsNoOthers(t *testing.T) {
	t.Parallel()
	ns, probes := testenv.Namespace(t), freeAddress()
	createAll(t, ns, "old", "changed")
	leader := newPeer(t, ns, draining(time.Hour), func(o *manager.Options) {
		o.HealthProbeBindAddress = probes
		o.GracefulShutdownTimeout = new(time.Millisecond) // It comes on top, and cuts nothing short.
	})
	must(t, leader.AddHealthzCheck("ping", healthz.Ping))
	plain := newJob()
	must(t, leader.Add(everywhere{plain}))
	must(t, leader.configMaps().WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(leader))
	work, finish := leader.heldWrite("changed")
	requests, send := requestChannel(ns)
	leader.runs(leader.configMaps().WithOptions(controller.Options{MaxConcurrentReconciles: 2}).WatchesRawSource(requests), leader.onKey("held", work))
	send("held")
	leader.awaitNote("began")
	standby := newPeer(t, ns)
	standby.runs(standby.configMaps(), standby).awaitWarmth()
	defer standby.tap.Hold()()
	wantStatus(t, probes, "/readyz", http.StatusOK)

	leader.cancel()
	wantStatus(t, probes, "/readyz", http.StatusInternalServerError)
	wantStatus(t, probes, "/healthz", http.StatusOK)
	createAll(t, ns, "new", "late")
	testenv.Eventually(t, "the cache to go on", func() bool {
		return leader.GetClient().Get(t.Context(), keyNamed(ns, "late"), &corev1.ConfigMap{}) == nil
	})
	if awaitRenewals(t, ns, time.Second); closed(plain.cancelled) || closed(standby.Elected()) {
		t.Errorf("in the drain a runnable was cancelled (%t), or the standby elected", closed(plain.cancelled))
	}

	finish()
	must(t, leader.wait(t))
	leader.awaitNote("wrote: <nil>")
	leader.wantNoNote("saw late")
	leader.wantNoNote(`"error"=`)
	standby.awaitNote("saw changed last")
	standby.wantNoNote("saw changed old")
}

func TestEveryKindOfControllerAndOfStopDrains(t *testing.T) {
	t.Parallel()
	managed := func(wrap func(manager.Manager) manager.Manager) host {
		return func(p *peer, work func(context.Context)) {
			p.runs(builder.ControllerManagedBy(wrap(p.Manager)).For(&corev1.ConfigMap{}), p.onKey("a", work))
		}
	}
	plain := managed(func(m manager.Manager) manager.Manager { return m })
	for name, c := range map[string]struct {
		host
		stop string
	}{
		"a wrapped controller":                {host: managed(func(m manager.Manager) manager.Manager { return wrappingManager{m, onlyStart} })},
		"an unmanaged one in the term":        {host: afterElected(controller.Options{}, false)},
		"one that gets its watch later":       {host: afterElected(controller.Options{}, true)},
		"one that joins the term by a source": {host: onAnInformer},
		"one that a runnable starts": {host: func(p *peer, work func(context.Context)) {
			c, watch := p.unmanaged(controller.Options{NeedLeaderElection: new(false)}, work)
			watch()
			must(p.t, p.Add(everywhere{onlyStart(c)}))
			p.running = start(p.t, p.Manager)
			await(p.t, "the election", p.Elected())
		}},
		"after a runnable has failed": {plain, "failure"},
		"after the BaseContext's end": {plain, "base"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, endBase := context.WithCancel(t.Context())
			defer endBase()
			p := newPeer(t, testenv.Namespace(t), draining(time.Hour), func(o *manager.Options) {
				o.BaseContext = func() context.Context { return base }
			})
			createAll(t, p.ns, "old", "a")
			work, finish := p.heldWrite("a")
			c.host(p, work)
			p.awaitNote("began")
			var want error
			switch c.stop {
			case "failure":
				want = errors.New("broken")
				must(t, p.Add(manager.RunnableFunc(func(context.Context) error { return want })))
			case "base":
				endBase()
			default:
				p.cancel()
			}
			p.awaitNote("Stopping")
			awaitRenewals(t, p.ns, time.Second/2)
			finish()
			if err := p.wait(t); !errors.Is(err, want) || holder(t, p.ns) != "" {
				t.Errorf("Start returned %v, and %q has the lease", err, holder(t, p.ns))
			}
			p.awaitNote("wrote: <nil>")
		})
	}
}

func TestTheEndOfTheDrainTimeoutCancels(t *testing.T) {
	t.Parallel()
	for _, grace := range []time.Duration{time.Hour, 0, -1} {
		t.Run(grace.String(), func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, testenv.Namespace(t), draining(time.Second), func(o *manager.Options) { o.GracefulShutdownTimeout = &grace })
			createAll(t, p.ns, "old", "a")
			p.runs(p.configMaps(), p.untilCancelled()).awaitNote("began")
			stopped := time.Now()
			p.cancel()
			if p.awaitNote("Reconcile cancelled"); time.Since(stopped) < time.Second {
				t.Errorf("it was cancelled after %s", time.Since(stopped))
			}
			must(t, p.wait(t))
			p.awaitNote("The DrainTimeout is over")
			p.wantNoNote("Reconciler error")
			if released := holder(t, p.ns) == ""; !released && grace != 0 {
				t.Error("the lease was not released")
			}
		})
	}
}

func TestAReconcileThatOutlastsBothTimeoutsKeepsTheLease(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.Namespace(t), draining(time.Second/2), func(o *manager.Options) { o.GracefulShutdownTimeout = new(time.Second / 2) })
	createAll(t, p.ns, "old", "a")
	work, _ := p.heldWrite("a")
	p.runs(p.configMaps(), p.onKey("a", work)).awaitNote("began")
	stopped := time.Now()
	wantError(t, p.stop(t), "did not stop within the GracefulShutdownTimeout")
	if took := time.Since(stopped); took < time.Second || holder(t, p.ns) == "" {
		t.Errorf("Start returned after %s, and %q has the lease", took, holder(t, p.ns))
	}
}

func TestALostLeaseCancelsAtOnceAndIsReported(t *testing.T) {
	t.Parallel()
	for name, stopFirst := range map[string]bool{"before a drain": false, "in a drain": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hooks := newJob()
			p := newPeer(t, testenv.Namespace(t), draining(time.Hour))
			must(t, p.Add(webhookJob{webhook.NewServer(webhook.Options{}), hooks}))
			createAll(t, p.ns, "old", "a")
			p.runs(p.configMaps(), p.untilCancelled()).awaitNote("began")
			if stopFirst {
				p.cancel()
				p.awaitNote("Stopping")
			}
			patchLease(t, p.ns, `{"spec":{"holderIdentity":"rival"}}`)
			wantError(t, p.wait(t), "leader election lost")
			p.awaitNote("Reconciler error")
			await(t, "the webhooks to stop", hooks.cancelled)
		})
	}
}

func TestADrainingReplicaKeepsOnlyTheSlotsOfItsReconciles(t *testing.T) {
	t.Parallel()
	for name, leaderStops := range map[string]bool{"the leader": true, "another": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			held, free := keyIn(ns, "held", !leaderStops), ""
			for i := 0; free == "" || sharding.SlotOf(keyNamed(ns, free)) == sharding.SlotOf(keyNamed(ns, held)); i++ {
				free = keyIn(ns, fmt.Sprint("free", i), !leaderStops)
			}
			leaving, staying := newPeer(t, ns, draining(time.Hour)), newPeer(t, ns)
			work, finish := leaving.heldWrite(held)
			join := []func(){
				func() {
					leaving.runs(leaving.configMaps().Sharded(), leaving.onKey(held, work)).awaitNote("Took over slots")
				},
				func() { staying.runs(staying.configMaps().Sharded(), staying).awaitNote("Took over slots") },
			}
			if !leaderStops {
				slices.Reverse(join)
			}
			join[0]()
			join[1]()
			staying.awaitShares(sharding.Slots/2, sharding.Slots/2)
			createAll(t, ns, "old", held)
			leaving.awaitNote("began")

			leaving.cancel()
			createAll(t, ns, "new", free)
			staying.awaitNote("saw " + free + " new")
			awaitRenewalOfAllLeases(t, ns)
			staying.wantNoNote("saw " + held + " ")

			finish()
			must(t, leaving.wait(t))
			leaving.awaitNote("wrote: <nil>")
			staying.awaitNote("saw " + held + " last")
			staying.wantNoNote("saw " + held + " old")
			leaving.wantNoNote("saw " + free + " ")
			leaving.wantNoNote(`"error"=`)
		})
	}
}

// awaitRenewalOfAllLeases waits until the election's Lease and those of two members are renewed a second from now.
func awaitRenewalOfAllLeases(t *testing.T, ns string) {
	t.Helper()
	c, due := direct(t), time.Now().Add(time.Second)
	testenv.Eventually(t, "three Leases to be renewed", func() bool {
		var leases coordinationv1.LeaseList
		must(t, c.List(t.Context(), &leases, client.InNamespace(ns)))
		return len(slices.DeleteFunc(leases.Items, func(l coordinationv1.Lease) bool {
			return l.Spec.RenewTime == nil || l.Spec.RenewTime.Time.Before(due)
		})) == 3
	})
}

func TestTheLeaseIsHandedOverWhileWebhooksGoOn(t *testing.T) {
	t.Parallel()
	p, hooks := newPeer(t, testenv.Namespace(t), draining(time.Hour)), newJob()
	serving, endServer := context.WithCancel(t.Context())
	defer endServer()
	helper := newJob()
	must(t, p.Add(everywhere{helper}))
	must(t, p.Add(endingWebhookJob{webhookJob{webhook.NewServer(webhook.Options{}), hooks}, serving}))
	p.runs(p.configMaps(), p).awaitNote("Starting workers")
	standby := newPeer(t, p.ns)
	standby.runs(standby.configMaps(), standby)

	p.cancel()
	await(t, "the next leader", standby.Elected())
	createAll(t, p.ns, "new", "late")
	testenv.Eventually(t, "the cache to go on", func() bool {
		return p.GetClient().Get(t.Context(), keyNamed(p.ns, "late"), &corev1.ConfigMap{}) == nil
	})
	if closed(hooks.cancelled) || closed(helper.cancelled) {
		t.Errorf("stopped: the webhook server %t, a runnable that it may need %t", closed(hooks.cancelled), closed(helper.cancelled))
	}
	endServer() // Nothing is left to wait for.
	if must(t, p.wait(t)); !closed(helper.cancelled) {
		t.Error("Start returned with a runnable still at work")
	}
}

func TestTheOldLeadersWritesAreFencedWhileWebhooksGoOn(t *testing.T) {
	t.Parallel()
	p, contexts := newPeer(t, testenv.Namespace(t), draining(time.Hour)), make(chan context.Context, 1)
	createAll(t, p.ns, "old", "a")
	serving, endServer := context.WithCancel(t.Context())
	defer endServer()
	must(t, p.Add(endingWebhookJob{webhookJob{webhook.NewServer(webhook.Options{}), newJob()}, serving}))
	leadersRunnable(p, func(ctx context.Context) { contexts <- context.WithoutCancel(ctx) })
	leftBehind := <-contexts

	p.cancel()
	leadingPeer(t, p.ns)
	err := p.GetClient().Update(leftBehind, valued(p.ns, "a", "under the next leader"))
	if _, fenced := errors.AsType[*client.FencedError](err); !fenced {
		t.Errorf("a write in the drain, after the lease: %v", err)
	}
	endServer()
	must(t, p.wait(t))
	must(t, p.GetClient().Update(leftBehind, valued(p.ns, "a", "the program's clean-up")))
}

func TestTheLastShardedReplicaFreesTheLeaseWhileWebhooksGoOn(t *testing.T) {
	t.Parallel()
	p := newPeer(t, testenv.Namespace(t), draining(time.Hour), func(o *manager.Options) {
		faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if req.Method == http.MethodPatch {
				time.Sleep(time.Second / 4) // A member's report is slower than the election's release.
			}
			return server.RoundTrip(req)
		})
	})
	serving, endServer := context.WithCancel(t.Context())
	defer endServer()
	must(t, p.Add(endingWebhookJob{webhookJob{webhook.NewServer(webhook.Options{}), newJob()}, serving}))
	p.runs(p.configMaps().Sharded(), p).awaitNote("Took over slots")
	p.cancel()
	testenv.Eventually(t, "the lease to be free for any replica", func() bool { return holder(t, p.ns) == "" })
	p.wantNoNote(`"error"=`)
}

// endingWebhookJob is a webhook server that also returns when end does.
type endingWebhookJob struct {
	webhookJob
	end context.Context
}

func (w endingWebhookJob) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.end, cancel)()
	return w.webhookJob.Start(ctx)
}

func TestWebhooksAreServedForTheWholeDrainTimeout(t *testing.T) {
	t.Parallel()
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	must(t, err)
	for name, c := range map[string]struct {
		wrap  func(manager.Runnable) manager.Runnable
		grace time.Duration
	}{
		"as they are":            {func(r manager.Runnable) manager.Runnable { return r }, time.Hour},
		"without a grace period": {func(r manager.Runnable) manager.Runnable { return r }, 0},
		"in a wrapper":           {func(r manager.Runnable) manager.Runnable { return everywhere{r} }, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: testenv.FreePort(), TLSOpts: []func(*tls.Config){
				func(c *tls.Config) { c.Certificates = []tls.Certificate{ca.TLS()} },
			}})
			serving := func() bool { return server.StartedChecker()(nil) == nil }
			run := start(t, newManager(t, testenv.Config(t), manager.Options{DrainTimeout: time.Second, GracefulShutdownTimeout: &c.grace}, c.wrap(server)))
			testenv.Eventually(t, "the server to start", serving)
			stopped := time.Now()
			run.cancel()
			if testenv.Eventually(t, "the server to stop", func() bool { return !serving() }); time.Since(stopped) < time.Second {
				t.Errorf("it stopped after %s", time.Since(stopped))
			}
			must(t, run.wait(t))
		})
	}
}

func TestAStopWithNothingToDrainDoesNotWait(t *testing.T) {
	t.Parallel()
	t.Run("with a disabled webhook server", func(t *testing.T) {
		m := newManager(t, testenv.Config(t), manager.Options{DrainTimeout: math.MaxInt64}, webhook.NewServer(webhook.Options{Port: -1}))
		run := start(t, m)
		await(t, "the start", m.Elected())
		must(t, run.stop(t))
	})
	t.Run("before the election", func(t *testing.T) {
		ns := testenv.Namespace(t)
		leadingPeer(t, ns)
		p := newPeer(t, ns, draining(time.Hour))
		p.runs(p.configMaps(), p).awaitNote("Standing by")
		must(t, p.stop(t))
		p.wantNoNote(`"error"=`)
	})
	t.Run("before the caches have synced", func(t *testing.T) {
		config, asked := stallingSecrets(t)
		m := newManager(t, config, manager.Options{DrainTimeout: time.Hour})
		inform(t, m.GetCache(), &corev1.Secret{})
		run := start(t, m)
		await(t, "the list", asked)
		must(t, run.stop(t))
	})
}

func TestReadinessDuringAStop(t *testing.T) {
	t.Parallel()
	for drain, want := range map[time.Duration]int{0: http.StatusOK, time.Hour: http.StatusInternalServerError} {
		work, finish := slowJob(t)
		probes := freeAddress()
		m := newManager(t, testenv.Config(t), manager.Options{DrainTimeout: drain, HealthProbeBindAddress: probes}, work)
		must(t, m.AddReadyzCheck("ping", healthz.Ping))
		run := start(t, m)
		await(t, "the work", work.started)
		run.cancel()
		for _, path := range []string{"/readyz", "/readyz/ping", "/readyz?exclude=ping"} {
			wantStatus(t, probes, path, want)
		}
		finish()
		must(t, run.wait(t))
	}
}

func TestANegativeDrainTimeoutIsRefused(t *testing.T) {
	_, err := manager.New(testenv.Config(t), manager.Options{DrainTimeout: -time.Second})
	wantError(t, err, "DrainTimeout is -1s")
}
