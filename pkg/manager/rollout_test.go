package manager_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/vane/vane/internal/testenv"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/reconcile"
)

// turns notes each reconcile, and fails the test if two replicas have one key at a time.
type turns struct {
	t       *testing.T
	running sync.Map // of *peer, by key
}

func (w *turns) of(p *peer) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if _, taken := w.running.LoadOrStore(req, p); taken {
			w.t.Errorf("two replicas work on %s", req.Name)
			return reconcile.Result{}, nil
		}
		defer w.running.Delete(req)
		_, err := p.Reconcile(ctx, req)
		select { // Keys are nearly always running, so that an overlap shows.
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
		}
		return reconcile.Result{RequeueAfter: time.Millisecond}, err
	}
}

// The steps are those of docs/scaling.md.
func TestRollOutsThatTurnShardingOnAndOffNeverShareAKey(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	low, high := keyIn(ns, "k", false), keyIn(ns, "k", true)
	createAll(t, ns, "0", low, high)
	work := &turns{t: t}
	deploy := func(sharded bool) *peer {
		p := newPeer(t, ns)
		b := p.configMaps().WithOptions(controller.Options{MaxConcurrentReconciles: 2})
		if sharded {
			b.Sharded()
		}
		return p.runs(b, work.of(p))
	}
	// expect edits both objects, and waits for the replicas that should see that.
	edits := 0
	expect := func(hasLow, hasHigh *peer, others ...*peer) {
		t.Helper()
		edits++
		for key, holder := range map[string]*peer{low: hasLow, high: hasHigh} {
			must(t, direct(t).Update(t.Context(), valued(ns, key, fmt.Sprint(edits))))
			holder.awaitNote(fmt.Sprint("saw ", key, " ", edits))
		}
		awaitRenewals(t, ns, time.Second)
		for _, key := range []string{low, high} {
			for _, p := range others {
				p.wantNoNote(fmt.Sprint("saw ", key, " ", edits))
			}
		}
	}
	const gather, spread = `{"metadata":{"annotations":{"vane.dev/leader-only":"configmap"}}}`, `{"metadata":{"annotations":{"vane.dev/leader-only":null}}}`

	old := deploy(false)
	await(t, "the first leader", old.Elected())
	patchLease(t, ns, gather)
	first := deploy(true)
	first.awaitNote("Standing by")
	expect(old, old, first)

	// Leadership may pass to either version while both run, and back.
	must(t, old.stop(t))
	await(t, "a sharded leader", first.Elected())
	old = deploy(false)
	old.awaitNote("Standing by")
	expect(first, first, old)
	must(t, first.stop(t))
	await(t, "an unsharded leader", old.Elected())
	first = deploy(true)
	first.awaitNote("Standing by")
	expect(old, old, first)

	must(t, old.stop(t))
	await(t, "a sharded leader", first.Elected())
	second := deploy(true)
	second.awaitNote("Standing by")
	expect(first, first, second)
	patchLease(t, ns, spread)
	first.awaitShares(512, 512) // in two steps, if the slot of a running key comes late
	expect(first, second)

	// And off again.
	patchLease(t, ns, gather)
	first.awaitShares(1024)
	expect(first, first, second)
	must(t, second.stop(t))
	old = deploy(false)
	old.awaitNote("Standing by")
	must(t, first.stop(t))
	await(t, "an unsharded leader", old.Elected())
	patchLease(t, ns, spread)
	expect(old, old)
}
