package manager_test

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
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func leadingPeer(t *testing.T, ns string) *peer {
	t.Helper()
	p := newPeer(t, ns)
	p.runs(p.configMaps(), p).awaitNote("Starting workers")
	return p
}

func TestStandbyFillsItsCacheAndRunsNothingElse(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a", "b")
	leader := leadingPeer(t, ns)

	var transformed atomic.Int32
	standby := newPeer(t, ns, func(o *manager.Options) {
		o.Cache.DefaultTransform = func(obj any) (any, error) {
			transformed.Add(1)
			return obj, nil
		}
	})
	b := standby.configMaps().
		WithEventFilter(predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
			standby.note("user code: create of %s", e.Object.GetName())
			return true
		}}).
		WatchesRawSource(source.Func(func(context.Context, workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			standby.note("user code: source")
			return nil
		}))
	standby.runs(b, standby)
	testenv.Eventually(t, "the standby to cache the objects", func() bool { return transformed.Load() >= 2 })
	awaitRenewals(t, ns, time.Second)
	standby.wantNoNote("user code")
	standby.wantNoNote("saw ")

	must(t, leader.stop(t))
	for _, text := range []string{"user code: source", "create of a", "create of b", "saw a old", "saw b old"} {
		standby.awaitNote(text)
	}
	if watches, lists := standby.requests("configmaps", true), standby.requests("configmaps", false); watches != 1 || lists != 0 {
		t.Errorf("the promotion took %d watches and %d lists in all, want the first watch alone", watches, lists)
	}
}

func TestStandbyWithoutWarmupStaysCold(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	leader := leadingPeer(t, ns)
	standby := newPeer(t, ns, func(o *manager.Options) { o.Controller.EnableWarmup = new(false) })
	standby.runs(standby.configMaps(), standby).awaitNote("Standing by")
	awaitRenewals(t, ns, time.Second)
	if n := standby.requests("configmaps", true); n > 0 {
		t.Errorf("%d watches", n)
	}
	must(t, leader.stop(t))
	standby.awaitNote("saw a old")
}

func TestWarmingThatHangsNeitherFailsNorDelaysAStandby(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	leader := leadingPeer(t, ns)
	config, asked := stallingSecrets(t)
	opts := electing(ns)
	opts.Controller.CacheSyncTimeout, opts.Controller.SkipNameValidation = 200*time.Millisecond, new(true)
	m := newManager(t, config, opts)
	control(t, m, &corev1.Secret{})
	standby := start(t, m)
	await(t, "the standby to list", asked)
	awaitRenewals(t, ns, time.Second)
	if closed(standby.done) {
		t.Fatalf("Start = %v", standby.err)
	}
	must(t, leader.stop(t))
	await(t, "the election", m.Elected())
	wantError(t, standby.wait(t), "CacheSyncTimeout")
}

func TestStandbyWatchesTheLeaseOrElsePolls(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		verbs  []string
		period time.Duration
		log    string
	}{
		"watching": {[]string{"get", "create", "update", "watch"}, 10 * time.Minute, "Standing by"},
		"polling":  {[]string{"get", "create", "update"}, 100 * time.Millisecond, "Polling the lease"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			leader, account := leadingPeer(t, ns), leaseUser(t, ns, c.verbs...)
			standby := newPeer(t, ns, func(o *manager.Options) { o.LeaderElectionConfig, o.RetryPeriod = account, &c.period })
			standby.runs(standby.configMaps(), standby).awaitNote(c.log)
			must(t, leader.stop(t))
			await(t, "the election", standby.Elected())
			standby.wantNoNote(`"error"=`)
		})
	}
}

// rewrite is a reconciler that changes one object and deletes another for a key that begins with "go".
func rewrite(p *peer, c client.Client, changed, deleted string) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if !strings.HasPrefix(req.Name, "go") {
			return reconcile.Result{}, nil
		}
		err := errors.Join(c.Update(ctx, valued(p.ns, changed, "new")), client.IgnoreNotFound(c.Delete(ctx, valued(p.ns, deleted, ""))))
		p.note("rewrote: %v", err)
		return reconcile.Result{}, nil
	}
}

func TestSuccessorWithALaggingWatchSeesWhatTheLeaderWrote(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ crash, leaderLags, ownClient bool }{
		"after a release":                     {},
		"after a crash":                       {crash: true},
		"when the leader's watch lags too":    {leaderLags: true},
		"through a client that has no caches": {leaderLags: true, ownClient: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "changed", "deleted")
			leader := newPeer(t, ns, func(o *manager.Options) { o.LeaderElectionReleaseOnCancel = !c.crash })
			writer := leader.GetClient()
			if c.ownClient {
				writer = direct(t)
			}
			requests, send := requestChannel(ns)
			leader.runs(leader.configMaps().WatchesRawSource(requests), rewrite(leader, writer, "changed", "deleted")).awaitNote("Starting workers")
			standby := newPeer(t, ns)
			standby.runs(standby.configMaps(), standby).awaitWarmth()

			defer standby.tap.Hold()()
			if c.leaderLags {
				defer leader.tap.Hold()()
			}
			send("go")
			leader.awaitNote("rewrote: <nil>")
			if must(t, leader.stop(t)); c.crash {
				patchLease(t, ns, `{"spec":{"leaseDurationSeconds":1}}`)
			}
			standby.awaitNote("saw changed ")
			standby.awaitNote("saw deleted ")
			standby.wantNoNote(" old")
		})
	}
}

func TestLeaderStoppedBeforeItsTermReleasesAndVouchesForNothing(t *testing.T) {
	t.Parallel()
	for name, answered := range map[string]bool{"once it has won": true, "before its claim is answered": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "changed", "deleted")
			leader := newPeer(t, ns)
			requests, send := requestChannel(ns)
			leader.runs(leader.configMaps().WatchesRawSource(requests), rewrite(leader, leader.GetClient(), "changed", "deleted")).awaitNote("Starting workers")

			stopping, stop := context.WithCancel(context.Background())
			defer stop()
			brief := newPeer(t, ns, func(o *manager.Options) {
				o.Logger = funcr.New(func(_, line string) {
					if strings.Contains(line, "Successfully acquired lease") {
						stop()
					}
				}, funcr.Options{})
				faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
					resp, err := server.RoundTrip(req)
					if !answered && err == nil && req.Method == http.MethodPut && resp.StatusCode == http.StatusOK && stopping.Err() == nil {
						stop()
						return nil, errors.Join(context.Canceled, resp.Body.Close())
					}
					return resp, err
				})
			})
			work := newJob()
			must(t, brief.Add(work))
			must(t, brief.configMaps().Complete(brief))
			brief.running = start(t, manager.RunnableFunc(func(context.Context) error { return brief.Start(stopping) }))
			brief.awaitWarmth()

			// The last replica can't see the Lease until the brief leader has come and gone.
			var admitted atomic.Bool
			last := newPeer(t, ns, func(o *manager.Options) {
				faultproxy.New(o.LeaderElectionConfig).Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
					if !admitted.Load() {
						return nil, errors.New("cut off")
					}
					return server.RoundTrip(req)
				})
			})
			last.runs(last.configMaps(), last).awaitWarmth()

			defer brief.tap.Hold()()
			defer last.tap.Hold()()
			send("go")
			leader.awaitNote("rewrote: <nil>")
			must(t, leader.stop(t))
			must(t, brief.wait(t))
			if closed(work.started) || closed(brief.Elected()) {
				t.Errorf("work started %t, elected %t", closed(work.started), closed(brief.Elected()))
			}
			if lease := readLease(t, ns); *lease.Spec.HolderIdentity != "" || *lease.Spec.LeaseTransitions != 1 || len(lease.Annotations) > 0 {
				t.Errorf("want a vacant Lease without a note, after one transition; got %v and %v", &lease.Spec, lease.Annotations)
			}

			admitted.Store(true)
			last.awaitNote("saw changed new")
			last.awaitNote("saw deleted gone")
			last.wantNoNote(" old")
		})
	}
}

func TestReadsFailRatherThanGoStaleWhileACatchUpCannotList(t *testing.T) {
	t.Parallel()
	for _, sharded := range []bool{false, true} {
		t.Run(fmt.Sprint("sharded ", sharded), func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			key := keyIn(ns, "k", false)
			createAll(t, ns, "old", key)
			controller := func(p *peer) *builder.Builder {
				if sharded {
					return p.configMaps().Sharded()
				}
				return p.configMaps()
			}
			first, second := newPeer(t, ns), newPeer(t, ns)
			requests, send := requestChannel(ns)
			first.runs(controller(first).WatchesRawSource(requests), rewrite(first, direct(t), key, "absent")).awaitNote("Starting workers")
			if sharded {
				first.awaitNote("Took over slots")
			}
			if second.runs(controller(second), second).awaitWarmth(); sharded {
				second.awaitNote(tookHalf)
			}

			defer second.tap.Hold()()
			second.tap.Handle(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
				return faultproxy.Refuse(req, apierrors.NewServiceUnavailable("overloaded").ErrStatus)
			})
			send(keyIn(ns, "go", false))
			first.awaitNote("rewrote: <nil>")
			must(t, first.stop(t))
			if sharded {
				second.awaitNote("the new slots wait")
			} else {
				second.awaitNote("Reconciler error")
			}
			second.tap.Handle(nil)
			second.awaitNote("saw " + key + " new")
			second.wantNoNote(" old")
		})
	}
}

func TestWritesAreRefusedOnceTheLeaseIsLost(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a")
	p := newPeer(t, ns)
	p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPut && strings.HasSuffix(req.URL.Path, "/stalled") {
			p.note("stalled")
			<-req.Context().Done()
			return nil, req.Context().Err()
		}
		return server.RoundTrip(req)
	})
	failures := make(chan map[string]error, 1)
	p.runs(p.configMaps(), reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		c, stubborn := p.GetClient(), context.WithoutCancel(ctx)
		underWay := c.Update(stubborn, valued(ns, "stalled", "new"))
		<-ctx.Done()
		failures <- map[string]error{
			"under way":    underWay,
			"create":       c.Create(stubborn, valued(ns, "b", "new")),
			"update":       c.Update(stubborn, valued(ns, "a", "new")),
			"patch":        c.Patch(stubborn, valued(ns, "a", "new"), client.Merge),
			"status":       c.Status().Update(stubborn, valued(ns, "a", "new")),
			"delete":       c.Delete(stubborn, valued(ns, "a", "")),
			"delete all":   c.DeleteAllOf(stubborn, &corev1.ConfigMap{}, client.InNamespace(ns)),
			"a new client": direct(t).Update(stubborn, valued(ns, "a", "new")),
		}
		return reconcile.Result{}, nil
	})).awaitNote("stalled")

	patchLease(t, ns, `{"spec":{"holderIdentity":"rival"}}`)
	wantError(t, p.wait(t), "leader election lost")
	for write, err := range <-failures {
		if fenced, ok := errors.AsType[*client.FencedError](err); !ok || fenced.Lease != ns+"/"+leaseName {
			t.Errorf("%s: got %v", write, err)
		}
	}
	var left corev1.ConfigMapList
	if must(t, direct(t).List(t.Context(), &left, client.InNamespace(ns))); len(left.Items) != 1 || left.Items[0].Data["value"] != "old" {
		t.Errorf("the server has %v", left.Items)
	}
}
