// Package informer runs the cache of one kind: a reflector and a store for each
// namespace that it covers, the views through which Go types read them, and the
// handlers that hear of changes.
package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/codec"
	"github.com/vane/vane/internal/pack"
	"github.com/vane/vane/internal/store"
)

// upkeepPeriod is how often an informer frees what it no longer needs.
const upkeepPeriod = time.Minute

// Options configure an informer.
type Options struct {
	// Type is the first Go type to read the informer, and the one that transforms get.
	Type *codec.Type
	// Scopes don't overlap, except that one for all namespaces leaves out the others
	// by its field selector.
	Scopes []Scope

	// OnError reports a failed list or watch.
	OnError func(context.Context, error)
	// OnUndecodable is called once for each version of an object that can't be read.
	OnUndecodable func()
	// OnPanic is called for each panic of a handler.
	OnPanic func()
}

// Informer is the cache of one kind in one wire form. It is safe for concurrent use.
type Informer struct {
	opts   Options
	packer pack.Packer
	shards []*shard
	log    atomic.Pointer[logr.Logger]

	synced  chan struct{} // closed when every shard has had its first list
	stopped chan struct{}

	// mu orders the changes of the watched views with the arrival of handlers, so
	// that each handler sees each change exactly once.
	mu        sync.Mutex
	views     []*View
	listeners []*Listener
	changes   []store.Change  // scratch
	ctx       context.Context // nil until Run
	running   sync.WaitGroup
}

// New returns an informer that starts with Run.
func New(opts Options) *Informer {
	inf := &Informer{opts: opts, synced: make(chan struct{}), stopped: make(chan struct{})}
	inf.log.Store(&logr.Logger{})
	for _, scope := range opts.Scopes {
		inf.shards = append(inf.shards, newShard(inf, scope))
	}
	return inf
}

// Kind returns the kind of the objects.
func (inf *Informer) Kind() schema.GroupVersionKind { return inf.opts.Type.Kind() }

// Synced is closed when the first list is in the cache.
func (inf *Informer) Synced() <-chan struct{} { return inf.synced }

// Run keeps the cache current until ctx ends, and logs to ctx's logger. It returns
// when all its goroutines have.
func (inf *Informer) Run(ctx context.Context) {
	log := logr.FromContextOrDiscard(ctx).WithValues("kind", inf.Kind().GroupKind().String())
	inf.log.Store(&log)

	inf.mu.Lock()
	inf.ctx = ctx
	for _, l := range inf.listeners {
		inf.startListener(l)
	}
	for _, s := range inf.shards {
		inf.running.Go(func() { s.reflector.Run(ctx) })
	}
	inf.mu.Unlock()

	ticker := time.NewTicker(upkeepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			inf.upkeep(ctx)
		case <-ctx.Done():
			inf.mu.Lock()
			close(inf.stopped)
			inf.mu.Unlock()
			inf.running.Wait()
			return
		}
	}
}

func (inf *Informer) upkeep(ctx context.Context) {
	inf.packer.Trim()
	for _, v := range inf.currentViews() {
		v.shared.age()
	}
	for _, s := range inf.shards {
		s.boundWrites(ctx)
	}
}

func (inf *Informer) currentViews() []*View {
	inf.mu.Lock()
	defer inf.mu.Unlock()
	return slices.Clone(inf.views)
}

var errStopped = errors.New("its informer has stopped")

// Ready waits until the whole kind can be read. It fails at once if the server
// refuses the kind.
func (inf *Informer) Ready(ctx context.Context) error {
	for _, s := range inf.shards {
		if err := s.ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Await waits until the informer has synced or stopped, or also until each of its
// unsynced watches has failed. It returns false if ctx ends first.
func (inf *Informer) Await(ctx context.Context, orFailed bool) bool {
	for _, s := range inf.shards {
		for h := s.health.Load(); !h.synced && (!orFailed || h.err == nil); h = s.health.Load() {
			select {
			case <-h.changed:
			case <-inf.stopped:
				return true
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}

// shardFor returns the shard that holds a namespace.
func (inf *Informer) shardFor(namespace string) (found *shard, err error) {
	for _, s := range inf.shards {
		switch s.Endpoint.Namespace {
		case namespace:
			return s, nil
		case "":
			found = s
		}
	}
	if found == nil {
		return nil, fmt.Errorf("the cache doesn't cover %s in namespace %q: add the namespace to the cache's options, or read from the API server",
			inf.Kind().Kind, namespace)
	}
	return found, nil
}

// broadcast queues changes for every handler. The caller holds mu.
func (inf *Informer) broadcast(changes []store.Change, initial bool) {
	for _, c := range changes {
		for _, v := range inf.views {
			v.undecodable.forget(c)
			var shared *objects
			for _, l := range inf.listeners {
				if l.view == v {
					l.backlog.push(entry{Change: c, initial: initial}, v, &shared)
				}
			}
		}
	}
}

// noteSynced is called, with mu held, when a shard has had its first list.
func (inf *Informer) noteSynced() {
	if slices.ContainsFunc(inf.shards, func(s *shard) bool { return !s.listed }) {
		return
	}
	close(inf.synced)
	for _, l := range inf.listeners {
		l.backlog.push(entry{endsInitial: true}, nil, nil)
	}
}

// Stats describe an informer.
type Stats struct {
	Objects, Undecodable int
	// Silence is the longest time that one of its watches has heard nothing.
	Silence time.Duration
}

// Stats returns the current figures.
func (inf *Informer) Stats() (stats Stats) {
	for _, s := range inf.shards {
		stats.Objects += s.store.Len()
		stats.Silence = max(stats.Silence, s.silence())
	}
	for _, v := range inf.currentViews() {
		stats.Undecodable = max(stats.Undecodable, v.undecodable.len())
	}
	return stats
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
