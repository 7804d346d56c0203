package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/redeliver"
	"github.com/vane/vane/internal/cache/store"
)

// minResync is client-go's limit too.
const minResync = time.Second

// Listener is the registration of a handler, which it calls from a goroutine of its own.
type Listener struct {
	view     *View
	own      change.Handler // nil if handler needs its objects decoded
	handler  toolscache.ResourceEventHandler
	opts     toolscache.HandlerOptions
	follower Follower // own, if it is one
	backlog  backlog
	goal     chan struct{} // the informer's, when it was added
	synced   chan struct{}
	stopped  chan struct{}

	// These are nil until it runs, and guarded by the informer's mu.
	ctx     context.Context
	cancel  context.CancelFunc
	periods sets.Set[time.Duration] // whose resyncs have been started
}

// AddHandler registers a handler, which first gets a create for each cached object.
func (v *View) AddHandler(handler toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (*Listener, error) {
	if handler == nil {
		return nil, errors.New("the event handler is nil")
	}
	own, _ := handler.(change.Handler)
	return v.addListener(&Listener{own: own, handler: handler, opts: opts})
}

// Subscribe registers a handler of undecoded events, which gets no resyncs.
func (v *View) Subscribe(handler change.Handler) (*Listener, error) {
	return v.addListener(&Listener{own: handler, opts: noResync})
}

var noResync = toolscache.HandlerOptions{ResyncPeriod: new(time.Duration)}

// Follower is a handler that must hear of all that reads have shown. It alone gets the events of
// single names. Its own methods are called under the informer's lock, possibly during OnChange.
type Follower interface {
	change.Handler
	// OnSkipped names objects that may read otherwise than they did, with no event to say so: a
	// relist has passed over a write of ours, a name can be read at last, or the kind is gone.
	// A key without a name stands for all in its namespace.
	OnSkipped([]types.NamespacedName)
	// Needs reports whether it has to hear of an object's next change.
	Needs(types.NamespacedName) bool
}

// Follow is Subscribe for a Follower.
func (v *View) Follow(f Follower) (*Listener, error) {
	return v.addListener(&Listener{own: f, follower: f, opts: noResync})
}

// reportSkipped calls OnSkipped. The caller holds mu.
func (inf *Informer) reportSkipped(keys []types.NamespacedName) {
	for _, l := range inf.listeners {
		if l.follower != nil && len(keys) > 0 {
			l.follower.OnSkipped(keys)
		}
	}
}

func (v *View) addListener(l *Listener) (*Listener, error) {
	l.view, l.synced, l.stopped = v, make(chan struct{}), make(chan struct{})
	l.backlog.wake = make(chan struct{}, 1)

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.Stopped() {
		return nil, fmt.Errorf("adding a handler for %s: %w", v.Kind().Kind, errStopped)
	}
	l.pushAll(change.Replay{})
	if l.goal = v.goal(); closed(l.goal) {
		l.backlog.push(entry{reached: l.synced}, nil, nil)
	}
	v.listeners = append(v.listeners, l)
	if v.ctx != nil {
		v.startListener(l)
	}
	return l, nil
}

// pushAll queues a create for each cached object, and returns their number. The caller holds mu.
func (l *Listener) pushAll(replay change.Replay) (n int) {
	all := replay.Slots.Empty() || !l.view.Split()
	for _, p := range l.view.Partitions() {
		for _, r := range p.store.Watched() {
			if all || replay.Slots.HasNamespace(r.Key().Namespace) {
				l.backlog.push(entry{Change: store.Change{New: r}, initial: true, replay: replay.Number}, nil, nil)
				n++
			}
		}
		// A follower's reads wait for the slots that are coming.
		if p.split != nil && l.follower == nil && p.split.slots.Load().gaining() {
			p.split.owesCreates = true
		}
	}
	return n
}

var _ change.Replayer = (*Listener)(nil)

// Replay implements [change.Replayer].
func (l *Listener) Replay(ctx context.Context, replay change.Replay) {
	reached := make(chan struct{})
	l.view.mu.Lock()
	if closed(l.stopped) || l.pushAll(replay) == 0 {
		close(reached)
	} else {
		l.backlog.push(entry{reached: reached}, nil, nil)
	}
	l.view.mu.Unlock()
	select {
	case <-reached:
	case <-l.stopped:
	case <-ctx.Done():
	}
}

// RemoveHandler ends a registration. It may be called from the handler itself.
func (v *View) RemoveHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	l, ok := registration.(*Listener)
	if !ok || l.view != v {
		return fmt.Errorf("the registration is not one of this %s informer", v.Kind().Kind)
	}
	l.Remove()
	return nil
}

// Remove ends the registration, without waiting for a call that is under way.
func (l *Listener) Remove() {
	l.view.mu.Lock()
	defer l.view.mu.Unlock()
	l.view.removeListeners(func(other *Listener) bool { return other == l })
}

func (inf *Informer) removeListeners(match func(*Listener) bool) {
	inf.listeners = slices.DeleteFunc(inf.listeners, func(l *Listener) bool {
		if match(l) && l.cancel != nil {
			l.cancel()
		}
		return match(l)
	})
}

func (inf *Informer) startListener(l *Listener) {
	l.ctx, l.cancel = context.WithCancel(inf.ctx)
	l.periods = sets.New[time.Duration]()
	inf.running.Go(func() { l.run(l.ctx) })
	l.startResyncs(inf.Partitions())
}

// startResyncs starts those of each period that is new. The caller holds mu.
func (l *Listener) startResyncs(partitions []*Partition) {
	for _, p := range partitions {
		if period := l.period(p); period > 0 && !l.periods.Has(period) {
			l.periods.Insert(period)
			backoff.Repeat(l.ctx, &l.view.running, withinATenth(period), func() time.Duration {
				l.resync(period)
				return withinATenth(period)
			})
		}
	}
}

// period returns how often the handler gets a resync of a partition, or zero for never.
func (l *Listener) period(p *Partition) time.Duration {
	if period := ptr.Deref(l.opts.ResyncPeriod, p.Resync); period > 0 {
		return max(period, minResync)
	}
	return 0
}

// HasSynced reports whether the handler has had the whole initial list.
func (l *Listener) HasSynced() bool { return closed(l.synced) }

// HasSyncedChecker is HasSynced as a channel.
func (l *Listener) HasSyncedChecker() toolscache.DoneChecker {
	return checker{"a handler of " + l.view.Kind().Kind, l.synced}
}

func (l *Listener) run(ctx context.Context) {
	defer close(l.stopped)
	deliver := l.delivery(ctx)
	for ctx.Err() == nil {
		switch e, ok := l.backlog.pop(); {
		case !ok:
			select {
			case <-l.backlog.wake:
			case <-ctx.Done():
			}
		case e.reached != nil:
			close(e.reached)
		default:
			if e.objects == nil {
				e.objects = newObjects(l.view, e.Change)
			}
			if !e.merged && e.objects.readAlike() {
				continue
			}
			if e.gap {
				cmp.Or(l.opts.Logger, l.view.log.Load()).Info("Warning: an event handler was so far behind that it has missed objects which came and went")
			}
			event := change.Event{
				Kind: l.view.Kind(), InitialList: e.initial, Resync: e.resync, StateUnknown: e.StateUnknown,
				Merged: e.merged, Gap: e.gap, WasUndecodable: e.wasUndecodable, Replay: e.replay,
			}
			event.Old, event.New = e.objects.sides()
			deliver(event)
		}
	}
}

func withinATenth(period time.Duration) time.Duration { return wait.Jitter(period-period/10, 2.0/9) }

func (l *Listener) resync(period time.Duration) {
	l.view.mu.Lock()
	defer l.view.mu.Unlock()
	if !l.backlog.acceptsResync() {
		return
	}
	for _, p := range l.view.Partitions() {
		if l.period(p) != period {
			continue
		}
		for _, r := range p.store.Watched() {
			l.backlog.push(entry{Change: store.Change{Old: r, New: r}, resync: true}, nil, nil)
		}
	}
}

// delivery returns the function that takes the handler's events. A [change.Handler] answers
// for its own panics. Any other handler gets the event again.
func (l *Listener) delivery(ctx context.Context) func(change.Event) {
	if l.own != nil {
		return l.own.OnChange
	}
	return redeliver.Changes(ctx, l.handleDecoded, l.logPanic).Deliver
}

// handleDecoded serves a client-go handler.
func (l *Listener) handleDecoded(e change.Event) {
	switch {
	case e.Old == nil:
		l.handler.OnAdd(bestEffort(e.New), e.InitialList)
	case e.New != nil:
		l.handler.OnUpdate(bestEffort(e.Old), bestEffort(e.New))
	case e.StateUnknown:
		l.handler.OnDelete(toolscache.DeletedFinalStateUnknown{
			Key: toolscache.NamespacedNameAsObjectName(e.Old.Key()).String(),
			Obj: bestEffort(e.Old),
		})
	default:
		l.handler.OnDelete(bestEffort(e.Old))
	}
}

func bestEffort(o change.Object) runtime.Object {
	if whole, err := o.Whole(); err == nil {
		return whole
	}
	return change.StandIn(o)
}

func (l *Listener) logPanic(e change.Event, p redeliver.Panic) {
	log := cmp.Or(l.opts.Logger, l.view.log.Load())
	key := e.Latest().Key()
	log.Error(fmt.Errorf("panic: %v", p.Value), "An event handler panicked",
		"namespace", key.Namespace, "name", key.Name, "attempt", p.Attempt, "willRetry", !p.GivenUp, "stack", string(p.Stack))
	l.view.opts.OnPanic()
}
