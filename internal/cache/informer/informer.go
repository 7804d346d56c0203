// Package informer runs the cache of one kind: a reflector and a store for each
// namespace that it covers, the views through which Go types read them, and the
// handlers that hear of changes.
package informer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
)

// upkeepPeriod is how often an informer frees what it no longer needs.
const upkeepPeriod = time.Minute

// Options configure an informer.
type Options struct {
	// Type is the first Go type to read the informer, and the one that transforms get.
	Type *decode.Type
	// Scopes don't overlap, except that one for all namespaces leaves out the others
	// by its field selector.
	Scopes []Scope
	// Namespaces, if set, decides which namespaces are covered. Scopes is then one
	// scope, which is repeated in each of them.
	Namespaces *Namespaces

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
	packer compress.Packer
	log    atomic.Pointer[logr.Logger]

	optional atomic.Int32 // how many allow the kind to be absent

	synced  chan struct{} // closed when no partition is pending for the first time
	stopped chan struct{}

	// layout is held while partitions or indexes come and go, so that every partition has
	// every index. It is taken before mu.
	layout     sync.Mutex
	partitions atomic.Pointer[partitionSet] // replaced under layout and mu

	// viewsMu is never held while the user's code runs, as the other two are.
	viewsMu sync.Mutex
	views   atomic.Pointer[[]*View] // replaced under viewsMu

	// mu orders the changes of the watched views with the arrival of handlers, so
	// that each handler sees each change exactly once.
	mu        sync.Mutex
	listeners []*Listener
	changes   []store.Change  // scratch
	ctx       context.Context // nil until Run
	running   sync.WaitGroup
}

// New returns an informer that starts with Run.
func New(opts Options) *Informer {
	inf := &Informer{opts: opts, synced: make(chan struct{}), stopped: make(chan struct{})}
	inf.log.Store(&logr.Logger{})
	inf.views.Store(new([]*View))
	var partitions []*Partition
	if opts.Namespaces == nil {
		for _, scope := range opts.Scopes {
			partitions = append(partitions, newPartition(inf, scope))
		}
	}
	inf.partitions.Store(newPartitionSet(partitions, 0))
	return inf
}

// Kind returns the kind of the objects.
func (inf *Informer) Kind() schema.GroupVersionKind { return inf.opts.Type.Kind() }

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
	for _, s := range inf.Partitions() {
		inf.running.Go(func() { s.run(ctx) })
	}
	if inf.opts.Namespaces != nil {
		inf.running.Go(func() { inf.follow(ctx) })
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
	for _, s := range inf.Partitions() {
		s.boundWrites(ctx)
	}
}

func (inf *Informer) currentViews() []*View { return *inf.views.Load() }

// broadcast queues changes for every handler. The caller holds mu.
func (inf *Informer) broadcast(changes []store.Change, initial bool) {
	for _, c := range changes {
		for _, v := range inf.currentViews() {
			wasUndecodable := v.undecodable.forget(c)
			var shared *objects
			for _, l := range inf.listeners {
				if l.view == v {
					l.backlog.push(entry{Change: c, initial: initial, wasUndecodable: wasUndecodable}, v, &shared)
				}
			}
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
