// Package informer runs the cache of one kind. An informer is a changing set of partitions,
// each a selector with a reflector and a store of its own. Go types read it through views,
// whose handlers hear of its changes.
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
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
)

// upkeepPeriod is how often an informer frees what it no longer needs.
const upkeepPeriod = time.Minute

// secrets share no dictionary, since that may outlast the clusters that its text came from.
var secrets = schema.GroupResource{Resource: "secrets"}

// Options configure an informer.
type Options struct {
	// Type is the first Go type to read the informer, and the one that transforms get.
	Type     *decode.Type
	Resource schema.GroupResource
	// Cluster is the name of the cluster, for reports. An informer that has one shares a
	// dictionary with those of its kind in other clusters.
	Cluster string

	// Partitions are those that the informer begins with.
	Partitions []PartitionConfig
	// Partitioner, if set, chooses them instead, for as long as the informer runs.
	Partitioner Partitioner
	// OwnNamespacesOnly says that the namespaces which have a partition are all that the user
	// cares for, so that a List of all namespaces means those. Otherwise it needs a partition
	// for the rest.
	OwnNamespacesOnly bool
	// Share, if set, has the only namespaces to cache. Reads of others go to the server, and call OnServerRead.
	Share        *Share
	OnServerRead func()

	// OnError reports a failed list or watch.
	OnError func(context.Context, error)
	// OnUndecodable is called once for each version of an object that can't be read.
	OnUndecodable func()
	// OnPanic is called for each panic of a handler.
	OnPanic func()

	// InHandler, if set, knows the contexts of event handlers. They can't retry, so their
	// reads get what is cached where others get an error.
	InHandler func(context.Context) bool
	// OnReadFailed, if set, is called when a broken watch fails a read that is not Strict.
	// recovered is closed when that watch works again, or ends.
	OnReadFailed func(recovered <-chan struct{})
}

func (o *Options) inHandler(ctx context.Context) bool { return o.InHandler != nil && o.InHandler(ctx) }

// Informer is the cache of one kind in one form: JSON, protobuf or metadata only.
// It is safe for concurrent use.
//
// Locks are taken in this order:
//
//  1. Informer.layout
//  2. Informer.mu
//  3. a store's writing, and then its mu
//
// Transforms and index functions may run under layout, mu and writing, so a read takes only a
// store's mu. One that goes by name may also take mu, to start a watch, and then a store's writing.
// One from the server may take a store's writing. An own write, and the refresh that a read may wait
// for, take only a store's locks. The user's handlers run under no lock. Every other lock of this package
// guards one structure, and whoever holds one takes none of the above, except a store's mu.
type Informer struct {
	opts       Options
	compressor compress.Compressor
	log        atomic.Pointer[logr.Logger]

	optional atomic.Bool // the kind may be absent
	siblings atomic.Pointer[[]Sibling]

	// The watches of single names share these.
	nameRetries, nameReports *rate.Limiter
	floor                    atomic.Pointer[floor] // may be nil

	synced  chan struct{} // closed when no partition is pending for the first time
	stopped chan struct{}

	// These are for an informer with a Share.
	whole       atomic.Bool   // set under layout, by KeepWhole
	declared    atomic.Bool   // set by DeclareWhole
	wholeSince  string        // why; guarded by layout
	wanted      slots.Set     // guarded by layout
	complete    chan struct{} // closed when it has synced, and has all slots since KeepWhole
	moves       atomic.Uint64 // tells a read that the held slots have changed meanwhile: see changeSlots
	serverReads serverReads

	// layout is held while partitions or indexes come and go, so that every partition has
	// every index.
	layout     sync.Mutex
	partitions atomic.Pointer[partitionSet] // replaced under layout and mu

	// viewsMu is never held while the user's code runs, so NewView never waits for that.
	viewsMu sync.Mutex
	views   atomic.Pointer[[]*View] // replaced under viewsMu

	// mu orders the changes of the watched states with the arrival of handlers, so
	// that each handler sees each change exactly once.
	mu        sync.Mutex
	listeners []*Listener
	changes   []store.Change  // scratch
	ctx       context.Context // nil until Run
	running   sync.WaitGroup
}

// New returns an informer that starts with Run. It fails where Repartition would.
func New(opts Options) (*Informer, error) {
	inf := &Informer{opts: opts, synced: make(chan struct{}), stopped: make(chan struct{})}
	inf.opts.Partitions = nil // each partition has a copy
	if opts.Share != nil {
		inf.wanted, inf.complete, inf.serverReads.explaining.Interval = opts.Share.Slots(), make(chan struct{}), serverReadPause
	}
	if opts.Cluster != "" && opts.Resource != secrets {
		inf.compressor.Join(fmt.Sprint(inf.Kind(), opts.Type.Form()), opts.Cluster)
	}
	inf.nameRetries, inf.nameReports = rate.NewLimiter(nameRetries, nameRetryBurst), rate.NewLimiter(rate.Every(nameReportPause), 1)
	inf.log.Store(&logr.Logger{})
	inf.views.Store(new([]*View))
	inf.partitions.Store(undecided)
	if opts.Partitioner != nil {
		if len(opts.Partitions) > 0 {
			return nil, errors.New("an informer takes Partitions or a Partitioner, not both")
		}
		return inf, nil
	}
	_, err := inf.Repartition(opts.Partitions, nil)
	return inf, err
}

// Kind returns the kind of the objects.
func (inf *Informer) Kind() schema.GroupVersionKind { return inf.opts.Type.Kind() }

// Resource returns what the informer watches.
func (inf *Informer) Resource() schema.GroupResource { return inf.opts.Resource }

// Logger returns the logger that Run was given, with the kind.
func (inf *Informer) Logger() *logr.Logger { return inf.log.Load() }

// Run keeps the cache current until ctx ends, and logs to ctx's logger. It returns
// when all its goroutines have.
func (inf *Informer) Run(ctx context.Context) {
	log := logr.FromContextOrDiscard(ctx).WithValues("kind", inf.Kind().GroupKind().String())
	inf.layout.Lock()
	inf.log.Store(&log)
	inf.logWhole()
	inf.layout.Unlock()
	if inf.opts.Share != nil {
		defer inf.opts.Share.join(inf)()
		inf.followShare()
	}

	inf.mu.Lock()
	inf.ctx = ctx
	for _, l := range inf.listeners {
		inf.startListener(l)
	}
	inf.startPartitions(inf.watches())
	if partitioner := inf.opts.Partitioner; partitioner != nil {
		inf.running.Go(func() { partitioner.Run(ctx, inf) })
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
	inf.EndIdleNames()
	inf.compressor.Trim()
	inf.compressor.Share()
	for _, v := range inf.currentViews() {
		v.hot.clear()
	}
	for _, p := range inf.watches() {
		p.store.AgeShared()
	}
	for _, p := range inf.Partitions() {
		p.expireWrites(ctx)
		_ = p.boundDoubt(ctx) // the next upkeep tries again
	}
}

func (inf *Informer) currentViews() []*View { return *inf.views.Load() }

// broadcast queues changes for every handler, or for followers only. The caller holds mu.
func (inf *Informer) broadcast(changes []store.Change, initial, followersOnly bool) {
	for _, c := range changes {
		for _, v := range inf.currentViews() {
			wasUndecodable := v.undecodable.forget(c)
			v.hot.forget(c.Old)
			var shared *objects
			for _, l := range inf.listeners {
				if l.view == v && (!followersOnly || l.follower != nil) {
					l.backlog.push(entry{Change: c, initial: initial && c.Old == nil, wasUndecodable: wasUndecodable}, v, &shared)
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

var errStopped = errors.New("its informer has stopped")

func (inf *Informer) errStopped() error {
	return fmt.Errorf("%s can't be read: %w", inf.Kind().Kind, errStopped)
}

// errNotSynced is the error of a wait whose ctx has ended.
func (inf *Informer) errNotSynced(ctx context.Context, detail string) error {
	message := fmt.Sprintf("the cache of %s has not synced%s", inf.Kind().Kind, detail)
	return fmt.Errorf("%w: %w", apierrors.NewTimeoutError(message, 0), ctx.Err())
}

// checkSynced is called, with mu held, when a partition has ceased to be pending or has gained slots.
func (inf *Informer) checkSynced() {
	if closed(inf.goal()) || slices.ContainsFunc(inf.Partitions(), func(p *Partition) bool { return p.pending }) || inf.partitions.Load() == undecided {
		return
	}
	if !closed(inf.synced) {
		inf.reach(inf.synced)
	}
	incomplete := func(p *Partition) bool { return !p.holds("") && !p.syncsWithout(p.health.Load().err) }
	if inf.whole.Load() && !slices.ContainsFunc(inf.Partitions(), incomplete) {
		inf.reach(inf.complete)
	}
}

// reach closes a goal, and tells the handlers that wait for it.
func (inf *Informer) reach(goal chan struct{}) {
	close(goal)
	for _, l := range inf.listeners {
		if l.goal == goal {
			l.backlog.push(entry{reached: l.synced}, nil, nil)
		}
	}
}

// Ready waits until the informer has synced. It fails at once if the server refuses the
// kind, unless that is only in best-effort partitions.
func (inf *Informer) Ready(ctx context.Context) error {
	for {
		set, err := inf.wantedPartitions(ctx)
		if err != nil {
			return err
		}
		for _, p := range set.all {
			if h := p.health.Load(); p.syncsWithout(h.err) || !h.synced && closed(inf.synced) {
				continue
			}
			if err := p.ready(ctx, false); err != nil && !p.syncsWithout(err) && !p.hasLeft() {
				return err
			}
		}
		if set == inf.partitions.Load() || closed(inf.synced) {
			return inf.WaitFor(ctx, inf.goal())
		}
	}
}

// Await waits until the informer and its present partitions have synced, or it has stopped.
// With orFailed, it doesn't wait for a watch that has failed. It returns false if ctx ends first.
func (inf *Informer) Await(ctx context.Context, orFailed bool) bool {
	if partitioner := inf.opts.Partitioner; partitioner != nil && !partitioner.Await(ctx, inf, orFailed) {
		return false
	}
	set := inf.partitions.Load()
	failed := set == undecided
	for _, p := range set.all {
		for h := p.health.Load(); !h.synced && !p.syncsWithout(h.err) && !p.hasLeft(); h = p.health.Load() {
			if orFailed && h.err != nil {
				failed = true
				break
			}
			select {
			case <-h.changed:
			case <-p.left:
			case <-inf.stopped:
				return true
			case <-ctx.Done():
				return false
			}
		}
	}
	if set != inf.partitions.Load() && !closed(inf.synced) {
		return inf.Await(ctx, orFailed)
	}
	goal := inf.goal()
	if orFailed {
		goal = inf.synced // the rest of a kind that has become whole may be failing
	}
	return failed || inf.WaitFor(ctx, goal) == nil || closed(inf.stopped)
}

// WaitFor waits for a step towards the informer's sync. It fails if the informer stops or ctx ends first.
func (inf *Informer) WaitFor(ctx context.Context, step <-chan struct{}) error {
	if closed(step) {
		return nil
	}
	select {
	case <-step:
		return nil
	case <-inf.stopped:
		return inf.errStopped()
	case <-orBackground(ctx).Done():
		return inf.errNotSynced(ctx, "")
	}
}

// orBackground lets a read with a nil context wait, at no cost to the reads that don't.
func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}

// HasSyncedChecker is done when the first list is in the cache.
func (inf *Informer) HasSyncedChecker() toolscache.DoneChecker {
	return checker{"the informer of " + inf.Kind().Kind, inf.goal()}
}

type checker struct {
	name string
	done chan struct{}
}

func (c checker) Name() string          { return c.name }
func (c checker) Done() <-chan struct{} { return c.done }
