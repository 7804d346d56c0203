package fleet

import (
	"context"
	"errors"
	"sync"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/log"
)

// runnable is a fleet as its manager runs it. It is a cache to the manager, and so starts before
// the controllers, on every replica, and stops after them.
type runnable struct {
	cache.Cache
	fleet *Fleet
}

func (r runnable) String() string { return "the fleet" }

// NeedLeaderElection is for a wrapper that hides the cache's methods from the manager.
func (runnable) NeedLeaderElection() bool { return false }

// WaitForCacheSync waits only until the clusters' caches take reads.
func (r runnable) WaitForCacheSync(ctx context.Context) bool {
	select {
	case <-r.fleet.started:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r runnable) Start(ctx context.Context) error {
	f := r.fleet
	if manager := hooks.ClusterFrom(ctx); manager != nil {
		manager.AddFleet(f.failures)
	}
	f.changing.Lock()
	f.ctx = ctx
	for _, m := range f.members {
		f.start(m)
	}
	f.changing.Unlock()
	for _, m := range f.currentMembers() {
		<-m.started
	}
	if f.secrets != nil {
		f.secrets.start(ctx)
	}
	close(f.started)

	runningFleets.Store(f, f.Status)
	defer runningFleets.Delete(f)
	<-ctx.Done()
	f.changing.Lock() // Whoever takes it after this sees that ctx has ended, and starts nothing.
	defer f.running.Wait()
	f.changing.Unlock()
	return nil
}

// start runs m. It needs the lock changing.
func (f *Fleet) start(m *member) {
	ctx := f.ctx
	f.running.Go(func() { m.run(ctx) })
}

// dismiss ends the life of m. It needs the lock changing.
func (f *Fleet) dismiss(m *member) {
	m.end(ErrUnknownCluster)
	if f.ctx == nil || f.stopping() {
		m.close() // or else its run does, once the cache has stopped
	}
	m.log.Info("A cluster has left the fleet")
}

// ForEach calls work, in a goroutine of its own, for each cluster that is in the fleet or joins
// it, once the manager has started that cluster's cache. The context of a call names the cluster, and
// ends when that leaves. Calls for one name don't overlap. ForEach returns when ctx has ended and all
// calls have returned.
func (f *Fleet) ForEach(ctx context.Context, work func(context.Context, cluster.Cluster)) {
	follower := &follower{ctx: ctx, work: work, latest: map[string]chan struct{}{}}
	f.changing.Lock()
	f.followers[follower] = struct{}{}
	for _, m := range f.members {
		follower.begin(m)
	}
	f.changing.Unlock()

	<-ctx.Done()
	f.changing.Lock()
	delete(f.followers, follower)
	f.changing.Unlock()
	follower.running.Wait()
}

var errPredecessor = errors.New("a reconcile or other work in the last cluster of this name was cancelled, but has not yet returned")

// follower is one call of ForEach.
type follower struct {
	ctx     context.Context
	work    func(context.Context, cluster.Cluster)
	running sync.WaitGroup

	mu     sync.Mutex
	latest map[string]chan struct{} // by name, closed when the latest call has returned
}

func (f *follower) begin(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, done := f.latest[m.name], make(chan struct{})
	f.latest[m.name] = done
	f.running.Go(func() {
		defer f.finish(m.name, done)
		if earlier != nil {
			stop := m.Consult(func() error { return errPredecessor })
			<-earlier
			stop()
		}
		ctx, cancel := m.within(f.ctx)
		defer cancel()
		select {
		case <-m.started:
		case <-ctx.Done():
		}
		if errors.Join(f.ctx.Err(), m.life.Err()) == nil {
			f.work(logr.NewContext(hooks.WithMember(ctx, m), log.FromContext(ctx, "cluster", m.name)), m)
		}
	})
}

func (f *follower) finish(name string, done chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if close(done); f.latest[name] == done {
		delete(f.latest, name)
	}
}
