// Package mirror keeps a copy of a few Leases, for the election and for sharding.
//
// It uses client-go's reflector. The cache's reads raw responses, and the election may have
// nothing but the typed client in a user's lock.
package mirror

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/backoff"
)

// Config says which Leases to copy, and at what pace.
type Config struct {
	// List returns the Leases, and the version from which to watch them. If it makes a
	// consistent read, the mirror shows the Leases of one moment, which never goes back.
	List func(context.Context) (*coordinationv1.LeaseList, error)
	// Watch must select the same Leases.
	Watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// Relist is the longest time between two lists, and so for which a watch that has gone
	// silent is trusted.
	Relist time.Duration
	// Retry is the shortest time between two lists, or two watches.
	Retry time.Duration
	// Failed is told of an error. It may block, to put off the next attempt.
	Failed func(context.Context, error)
	Log    logr.Logger
}

// Mirror is a copy of some Leases. It is safe for concurrent use.
type Mirror struct {
	leases  atomic.Pointer[[]coordinationv1.Lease]
	changed chan struct{}
}

// Start keeps a mirror up to date until stop is called, even after ctx has ended.
func Start(ctx context.Context, config Config) (m *Mirror, stop func()) {
	m = &Mirror{changed: make(chan struct{}, 1)}
	// Apart from the errors that go to Failed, what the reflector says is routine.
	log := config.Log.V(1)
	ctx, cancel := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), log))
	var lastWatch time.Time
	reflector := toolscache.NewReflectorWithOptions(
		listWatch{&toolscache.ListWatch{
			// The reflector's options would let a lagging server answer.
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return config.List(ctx) },
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				// The reflector would not pause after a watch that brings an event and ends at once.
				backoff.Sleep(ctx, config.Retry-time.Since(lastWatch))
				lastWatch = time.Now()
				return config.Watch(ctx, opts)
			},
		}},
		&coordinationv1.Lease{},
		toolscache.NewUndeltaStore(m.replace, toolscache.MetaNamespaceKeyFunc),
		toolscache.ReflectorOptions{Name: "leases", Logger: &log, Backoff: &wait.Backoff{Duration: config.Retry}},
	)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			attempt, cancel := context.WithTimeout(ctx, config.Relist)
			if err := reflector.ListAndWatchWithContext(attempt); err != nil && attempt.Err() == nil {
				config.Failed(ctx, err)
			}
			cancel()
			backoff.Sleep(ctx, config.Retry-time.Since(began))
		}
	})
	return m, func() {
		cancel()
		running.Wait()
	}
}

// listWatch keeps the reflector from streaming a list in place of calling Config.List.
type listWatch struct{ *toolscache.ListWatch }

func (listWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Leases returns the Leases, which the caller must not change. Before the first list there
// are none, and listed is false.
func (m *Mirror) Leases() (leases []coordinationv1.Lease, listed bool) {
	if current := m.leases.Load(); current != nil {
		return *current, true
	}
	return nil, false
}

// Changed has a value after each list or event, for one reader.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

func (m *Mirror) replace(objects []any) {
	leases := make([]coordinationv1.Lease, len(objects))
	for i, obj := range objects {
		leases[i] = *obj.(*coordinationv1.Lease)
	}
	m.leases.Store(&leases)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
