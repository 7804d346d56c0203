package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// attemptRetries paces the starts of sources that fail in one cluster.
var attemptRetries = backoff.Doubling{First: 100 * time.Millisecond, Limit: 30 * time.Second}

// branch is a fleet's controller in one cluster, until that is removed or the controller stops.
type branch[request comparable] struct {
	owner  *fleetController[request]
	name   string
	member hooks.Member
	runs   sync.WaitGroup // added to under the owner's lock, until it is leaving

	// The rest is guarded by the owner's lock.
	current *attempt[request] // nil before the first. It never changes once synced
	failure error             // of the attempt before
	synced  bool
	leaving bool
	share
}

// attempt is one start of a branch's sources, with all that ends with them.
type attempt[request comparable] struct {
	sources    sourceSet[request]
	reconciler reconcile.TypedReconciler[request]
	children   childTracking[request]
	// replays are its own, so that a gap in one cluster's events costs the others nothing.
	replays link.Replays

	// These are guarded by the lock of the branch's owner.
	links      []*link.Link
	forgetters []func(stays func(request) bool)
	ended      bool
	tasks      sync.WaitGroup // added to until it has ended
}

// run returns when ctx has ended, and nothing of the branch is left.
func (b *branch[request]) run(ctx context.Context, c cluster.Cluster) {
	fc := b.owner
	b.change(func() { fc.branches[b.name] = b })
	defer b.leave()
	defer b.member.Consult(b.obstacle)()
	defer b.member.Follow(func(pace hooks.Pace) { b.change(func() { b.setPace(pace) }) })()

	for failures := 0; ; failures++ {
		err := b.try(ctx, c)
		if ctx.Err() != nil {
			return
		}
		b.change(func() { b.failure = err })
		log.FromContext(ctx).Error(err, "The controller can't work in a cluster yet; will keep trying")
		if !backoff.Sleep(ctx, attemptRetries.Delay(failures)) {
			return
		}
	}
}

// try runs the sources until ctx ends, unless they fail to sync.
func (b *branch[request]) try(ctx context.Context, c cluster.Cluster) error {
	fc := b.owner
	part := fc.partIn(c)
	ctx, stop := context.WithCancel(ctx)
	a := &attempt[request]{reconciler: part.Reconciler}
	a.sources = sourceSet[request]{
		ctx: ctx, log: log.FromContext(ctx), timeout: fc.options.CacheSyncTimeout,
		spawn:    func(work func()) { b.spawn(a, work) },
		queueFor: func(src *schedule.Source) *link.Queue[request] { return b.queueFor(a, src) },
	}
	a.children.primary, a.children.sources = part.Primary, &a.sources
	fc.replays.Offer(ctx, a.replays.Run)
	defer func() {
		stop()
		b.change(func() { a.ended = true })
		a.tasks.Wait()
	}()

	all := part.Sources
	b.change(func() { b.current, all = a, slices.Concat(all, fc.watched) })
	if err := a.sources.sync(all); err != nil || ctx.Err() != nil {
		return err
	}
	b.change(func() { b.synced = true })
	<-ctx.Done()
	return nil
}

// spawn runs work in a goroutine for which the attempt waits, unless it is too late for that.
func (b *branch[request]) spawn(a *attempt[request], work func()) {
	b.owner.lock.Lock()
	defer b.owner.lock.Unlock()
	if a.ended {
		go work()
	} else {
		a.tasks.Go(work)
	}
}

// queueFor returns the queue as a source in the cluster is to see it.
func (b *branch[request]) queueFor(a *attempt[request], src *schedule.Source) *link.Queue[request] {
	fc, name, ctx := b.owner, b.name, a.sources.ctx
	shared := fc.sharedQueue(src)
	target := &link.Target[request]{
		Link: &link.Link{
			Source: shared.Source, Filtered: shared.Filtered,
			Log: a.sources.log, Lifetime: ctx, Go: a.sources.spawn, Replays: &a.replays,
		},
		NameOf: objectOf[request],
		Schedule: func(key request, cause schedule.Cause, o keyqueue.AddOpts) {
			if ctx.Err() == nil {
				shared.Schedule(fleetKey[request]{name, key}, cause, o)
			}
		},
		OnKeysLost: func(forget func(func(request) bool)) {
			b.change(func() { a.forgetters = append(slices.Clip(a.forgetters), forget) })
		},
	}
	b.change(func() { a.links = append(a.links, target.Link) })
	return &link.Queue[request]{Interface: branchQueue[request]{all: shared.Interface, cluster: name}, Target: target}
}

// obstacle returns what keeps the controller from working in the cluster, or nil.
func (b *branch[request]) obstacle() error {
	b.owner.lock.Lock()
	defer b.owner.lock.Unlock()
	var causes []error
	if b.current != nil {
		for _, l := range b.current.links {
			causes = append(causes, l.Obstacle())
		}
	}
	switch cause := errors.Join(causes...); {
	case cause != nil:
		return fmt.Errorf("controller %q can't watch: %w", b.owner.name, cause)
	case b.synced:
		return nil
	case b.failure != nil:
		return fmt.Errorf("controller %q: %w", b.owner.name, b.failure)
	}
	return fmt.Errorf("controller %q is waiting for its sources to sync", b.owner.name)
}

// process reconciles a key of the cluster, with a context that ends if that is removed.
func (b *branch[request]) process(ctx context.Context, task *schedule.Task[fleetKey[request]], fence *hooks.Fence) {
	fc := b.owner
	ctx, cancel := hooks.Until(ctx, b.member.Life())
	defer cancel()
	defer b.member.Enter()()
	how := fc.run(hooks.WithMember(ctx, b.member), task, fence, b)
	took := time.Since(task.Began)
	countInCluster(fc.name, b.name, how, took)
	b.ran(took, how == failed)
}

// track implements [tracking].
func (b *branch[request]) track(ctx context.Context, key fleetKey[request], needed bool) trackedRun {
	return b.current.children.track(ctx, key.Key, needed)
}

// leave waits for the running reconciles. If the cluster was removed, it then forgets all about it.
func (b *branch[request]) leave() {
	fc := b.owner
	b.change(func() { b.leaving = true })
	b.runs.Wait()
	b.change(b.wake)
	fc.lock.Lock()
	delete(fc.branches, b.name)
	fc.lock.Unlock()
	if b.member.Life().Err() == nil {
		return // The controller is stopping, and its metrics stay for a last scrape.
	}
	fc.scheduler.DropCluster(b.name)
	if slots := fc.shards.Load(); slots != nil {
		slots.forget(func(key fleetKey[request]) bool { return key.Cluster == b.name })
	}
	deleteClusterMetrics(fc.name, b.name)
	for _, o := range fc.observers {
		o.ClusterRemoved(b.name)
	}
}
