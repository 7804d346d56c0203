package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// startRetries paces the starts of a source that fails in one cluster.
var startRetries = backoff.Doubling{First: 100 * time.Millisecond, Limit: 30 * time.Second}

// branch is a fleet's controller in one cluster, until that is removed or the controller stops.
type branch[request comparable] struct {
	owner      *fleetController[request]
	name       string
	member     hooks.Member
	reconciler reconcile.TypedReconciler[request]
	sources    sourceSet[request]
	children   childTracking[request]
	// replays are its own, so that a gap in one cluster's events costs the others nothing.
	replays link.Replays
	// work has its reconciles and its sources' goroutines. It is added to under the owner's lock, until it is leaving.
	work sync.WaitGroup

	// The rest is guarded by the owner's lock.
	links      []*link.Link
	forgetters []func(stays func(request) bool)
	failure    error // the last of a source
	synced     bool
	leaving    bool
	share
}

// runBranch returns when ctx has ended, and nothing of the branch in c is left.
func (fc *fleetController[request]) runBranch(ctx context.Context, c cluster.Cluster) {
	part := fc.partIn(c)
	b := &branch[request]{owner: fc, reconciler: part.Reconciler}
	b.name, b.member = hooks.MemberFrom(ctx)
	b.sources = b.sourcesUntil(ctx)
	b.children.primary, b.children.sources = part.Primary, &b.sources

	sources := part.Sources
	b.change(func() {
		fc.branches[b.name] = b
		for _, src := range fc.watched {
			sources = append(sources, *src)
		}
	})
	defer b.leave()
	defer b.member.Consult(b.obstacle)()
	defer b.member.Follow(func(pace hooks.Pace) { b.change(func() { b.pace = pace }) })()
	fc.replays.Offer(ctx, b.replay)

	// To start again would lose events, and a slow cluster would never get to the end.
	late := time.AfterFunc(fc.options.CacheSyncTimeout, func() {
		b.sources.log.Error(b.member.Err(), "The sources in a cluster have not synced within the CacheSyncTimeout; its keys go on waiting")
	})
	var syncing sync.WaitGroup
	for _, src := range sources {
		syncing.Go(func() { b.sync(src) })
	}
	syncing.Wait()
	late.Stop()
	b.change(func() { b.synced = ctx.Err() == nil })
	<-ctx.Done()
}

// sourcesUntil returns what starts sources in the cluster that end with ctx.
func (b *branch[request]) sourcesUntil(ctx context.Context) sourceSet[request] {
	return sourceSet[request]{
		ctx: ctx, log: log.FromContext(ctx), spawn: b.spawn,
		queueFor: func(src *schedule.Source) *link.Queue[request] { return b.queueFor(ctx, src) },
	}
}

// sync starts src, and again after each failure, until it has synced or the branch ends.
func (b *branch[request]) sync(src source.TypedSource[request]) {
	for failures := 0; ; failures++ {
		err := b.try(src)
		if err == nil || b.sources.ctx.Err() != nil {
			return
		}
		b.change(func() {
			b.failure = err
			b.links = slices.DeleteFunc(b.links, func(l *link.Link) bool { return l.Lifetime.Err() != nil })
		})
		b.sources.log.Error(err, "The controller can't work in a cluster yet; will keep trying")
		if !backoff.Sleep(b.sources.ctx, startRetries.Delay(failures)) {
			return
		}
	}
}

// try starts src, and stops it unless it syncs.
func (b *branch[request]) try(src source.TypedSource[request]) (err error) {
	ctx, stop := context.WithCancel(b.sources.ctx)
	defer func() {
		if err != nil {
			stop()
		}
	}()
	attempt := b.sourcesUntil(ctx)
	return attempt.syncOne(ctx, src)
}

// replay is the branch's part in a replay of its controller. That of a take-over doesn't wait,
// since the next take-over would then wait for the slowest cluster's handlers.
func (b *branch[request]) replay(ctx context.Context, replay change.Replay) error {
	if replay.Number == 0 {
		return b.replays.Run(ctx, replay)
	}
	b.spawn(func() {
		if err := b.replays.Run(b.sources.ctx, replay); err != nil && b.sources.ctx.Err() == nil {
			b.sources.log.Error(err, "Could not go over the cached objects for the new slots")
		}
	})
	return nil
}

// spawn runs work in a goroutine for which leave waits, unless it is too late for that.
func (b *branch[request]) spawn(work func()) {
	b.owner.lock.Lock()
	defer b.owner.lock.Unlock()
	if b.leaving {
		go work()
	} else {
		b.work.Go(work)
	}
}

// queueFor returns the queue as a source in the cluster is to see it, until ctx ends.
func (b *branch[request]) queueFor(ctx context.Context, src *schedule.Source) *link.Queue[request] {
	shared := b.owner.sharedQueue(src)
	target := &link.Target[request]{
		Link: &link.Link{
			Source: shared.Source, Filtered: shared.Filtered, Share: shared.Share,
			Log: b.sources.log, Lifetime: ctx, Go: b.spawn, Replays: &b.replays,
		},
		NameOf: objectOf[request],
		Schedule: func(key request, cause schedule.Cause, o keyqueue.AddOpts) {
			if ctx.Err() == nil {
				shared.Schedule(fleetKey[request]{b.name, key}, cause, o)
			}
		},
		OnKeysLost: func(forget func(func(request) bool)) {
			b.change(func() { b.forgetters = append(slices.Clip(b.forgetters), forget) })
		},
	}
	b.change(func() { b.links = append(b.links, target.Link) })
	return &link.Queue[request]{Interface: branchQueue[request]{all: shared.Interface, cluster: b.name}, Target: target}
}

// obstacle returns what keeps the controller from working in the cluster, or nil.
func (b *branch[request]) obstacle() error {
	b.owner.lock.Lock()
	defer b.owner.lock.Unlock()
	var causes []error
	for _, l := range b.links {
		causes = append(causes, l.Obstacle())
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
	b.ran(took)
}

// track implements [tracking].
func (b *branch[request]) track(ctx context.Context, key fleetKey[request], needed bool) trackedRun {
	return b.children.track(ctx, key.Key, needed)
}

// leave waits for the reconciles and the sources. If the cluster was removed, it then forgets all about it.
func (b *branch[request]) leave() {
	fc := b.owner
	b.change(func() { b.leaving = true })
	b.work.Wait()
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
