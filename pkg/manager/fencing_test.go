package manager_test

import (
	"context"
	"errors"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// A host runs work in some part of a peer, and starts the peer. It calls work once, with
// the context that this part gets.
type host func(p *peer, work func(context.Context))

func asRunnable(wrap func(manager.Runnable) manager.Runnable) host {
	return func(p *peer, work func(context.Context)) {
		must(p.t, p.Add(wrap(manager.RunnableFunc(func(ctx context.Context) error {
			work(ctx)
			return nil
		}))))
		p.running = start(p.t, p.Manager)
		await(p.t, "the election", p.Elected())
	}
}

var (
	leadersRunnable  = asRunnable(func(r manager.Runnable) manager.Runnable { return r })
	replicasRunnable = asRunnable(func(r manager.Runnable) manager.Runnable { return everywhere{r} })
)

// unmanaged returns a controller that calls work for the ConfigMap "a", and what makes it watch.
func (p *peer) unmanaged(options controller.Options, work func(context.Context)) (_ controller.Controller, watch func()) {
	options.SkipNameValidation, options.Logger = new(true), p.GetLogger()
	var once sync.Once
	options.Reconciler = reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		once.Do(func() { work(ctx) })
		return reconcile.Result{}, nil
	})
	c, err := controller.NewUnmanaged("unmanaged", options)
	must(p.t, err)
	return c, func() {
		must(p.t, c.Watch(source.Kind[client.Object](p.GetCache(), &corev1.ConfigMap{}, &handler.EnqueueRequestForObject{})))
	}
}

func afterElected(options controller.Options, watchesLate bool) host {
	return func(p *peer, work func(context.Context)) {
		p.running = start(p.t, p.Manager)
		await(p.t, "the election", p.Elected())
		c, watch := p.unmanaged(options, work)
		if !watchesLate {
			watch()
		}
		start(p.t, c)
		if p.awaitNote("Starting workers"); watchesLate {
			watch()
		}
	}
}

func onAnInformer(p *peer, work func(context.Context)) {
	p.running = start(p.t, p.Manager)
	await(p.t, "the election", p.Elected())
	informer, err := p.GetCache().GetInformer(p.t.Context(), &corev1.ConfigMap{})
	must(p.t, err)
	c, _ := p.unmanaged(controller.Options{}, work)
	must(p.t, c.Watch(&source.Informer{Informer: informer, Handler: &handler.EnqueueRequestForObject{}}))
	start(p.t, c)
}

func beforeElected(p *peer, work func(context.Context)) {
	c, watch := p.unmanaged(controller.Options{}, work)
	start(p.t, c)
	p.awaitNote("Starting workers")
	p.running = start(p.t, p.Manager)
	await(p.t, "the election", p.Elected())
	watch()
}

func TestOnlyTheLeadersWorkIsFenced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		host
		fenced bool
	}{
		"a runnable of the leader":                 {leadersRunnable, true},
		"a controller started after Elected":       {afterElected(controller.Options{}, false), true},
		"one that gets its watch later":            {afterElected(controller.Options{}, true), true},
		"one that is given an informer":            {onAnInformer, true},
		"a runnable of every replica":              {replicasRunnable, false},
		"a controller that needs no leader":        {afterElected(controller.Options{NeedLeaderElection: new(false)}, false), false},
		"a controller started before the election": {beforeElected, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "a")
			p, contexts := newPeer(t, ns), make(chan context.Context, 1)
			c.host(p, func(ctx context.Context) { contexts <- ctx })
			ctx := <-contexts
			stubborn := context.WithoutCancel(ctx)
			must(t, p.GetClient().Update(stubborn, valued(ns, "a", "as the leader")))

			patchLease(t, ns, `{"spec":{"holderIdentity":"rival"}}`)
			wantError(t, p.wait(t), "leader election lost")
			for _, writer := range []client.Client{p.GetClient(), direct(t)} {
				err := writer.Update(stubborn, valued(ns, "a", "afterwards"))
				if fenced, ok := errors.AsType[*client.FencedError](err); ok != c.fenced || ok && fenced.Lease != ns+"/"+leaseName || !ok && err != nil {
					t.Fatalf("got %v", err)
				}
			}
			if c.fenced {
				await(t, "the context to end", ctx.Done())
			}
			// The program's own clean-up is not the leader's work.
			must(t, p.GetClient().Delete(t.Context(), valued(ns, "a", "")))
		})
	}
}

func TestLastWritesOfAnOrderlyStopAreMadeUnderTheLease(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]host{"a runnable": leadersRunnable, "an unmanaged controller": afterElected(controller.Options{}, false)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			createAll(t, ns, "old", "a")
			p := newPeer(t, ns)
			held, finish := context.WithCancel(t.Context())
			defer finish()
			run(p, func(ctx context.Context) {
				p.note("began")
				<-held.Done()
				p.note("wrote: %v", p.GetClient().Update(context.WithoutCancel(ctx), valued(ns, "a", "last")))
			})
			p.awaitNote("began")
			leader := holder(t, ns)
			p.cancel()
			if awaitRenewals(t, ns, time.Second); holder(t, ns) != leader {
				t.Error("the Lease was released while work went on")
			}
			finish()
			must(t, p.wait(t))
			if p.awaitNote("wrote: <nil>"); holder(t, ns) != "" {
				t.Error("the Lease was not released")
			}
		})
	}
}

func TestCleanUpOfARunnableMayOutlastAnOrderlyStop(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	createAll(t, ns, "old", "a", "slow")
	p, contexts := newPeer(t, ns), make(chan context.Context, 1)
	leadersRunnable(p, func(ctx context.Context) { contexts <- context.WithoutCancel(ctx) })
	p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if path.Base(req.URL.Path) == "slow" {
			p.cancel()
			<-p.done
		}
		return server.RoundTrip(req)
	})
	kept := <-contexts
	must(t, p.GetClient().Update(kept, valued(ns, "slow", "during the stop")))
	must(t, p.GetClient().Update(kept, valued(ns, "a", "after the stop")))
}

func TestWriteOfARunnableThatIsUnderWayEndsWithTheLease(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	p := newPeer(t, ns)
	p.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if path.Base(req.URL.Path) != "stalled" {
			return server.RoundTrip(req)
		}
		p.note("stalled")
		select {
		case <-req.Context().Done():
		case <-t.Context().Done():
		}
		return nil, context.Canceled
	})
	var err error
	returned := make(chan struct{})
	leadersRunnable(p, func(ctx context.Context) {
		defer close(returned)
		err = p.GetClient().Update(context.WithoutCancel(ctx), valued(ns, "stalled", "new"))
	})
	p.awaitNote("stalled")
	patchLease(t, ns, `{"spec":{"holderIdentity":"rival"}}`)
	await(t, "the write to end", returned)
	if _, fenced := errors.AsType[*client.FencedError](err); !fenced {
		t.Errorf("got %v", err)
	}
}
