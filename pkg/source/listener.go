package source

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

// listener is what a source registers with an informer. Vane's informers call
// OnChange. Others call client-go's three methods, which translate to it.
type listener struct {
	ctx        context.Context
	deliver    func(change.Event)
	controller *link.Link // nil for a replay
}

var (
	_ change.Handler                  = (*listener)(nil)
	_ toolscache.ResourceEventHandler = (*listener)(nil)
)

func (l *listener) OnChange(e change.Event) {
	l.deliver(e)
	if e.Gap && l.controller != nil {
		l.controller.Go(func() { l.controller.Replays.MakeUp(l.ctx) })
	}
}

func (l *listener) OnAdd(obj any, initialList bool) {
	if created := l.wrap(obj); created != nil {
		l.OnChange(change.Event{New: created, InitialList: initialList})
	}
}

func (l *listener) OnUpdate(oldObj, newObj any) {
	before, after := l.wrap(oldObj), l.wrap(newObj)
	if before != nil && after != nil {
		l.OnChange(change.Event{Old: before, New: after, Resync: before.ResourceVersion() == after.ResourceVersion()})
	}
}

func (l *listener) OnDelete(obj any) {
	tombstone, missed := obj.(toolscache.DeletedFinalStateUnknown)
	if missed {
		obj = tombstone.Obj
	}
	if deleted := l.wrap(obj); deleted != nil {
		l.OnChange(change.Event{Old: deleted, StateUnknown: missed})
	}
}

func (l *listener) wrap(obj any) change.Object {
	if o, ok := obj.(client.Object); ok && !nilable.IsNil(o) {
		return decodedObject{o}
	}
	log.FromContext(l.ctx).Error(fmt.Errorf("the informer delivered %T, which is not a Kubernetes object", obj), "Ignoring an event")
	return nil
}

// decodedObject is a version that its informer has already decoded. There is
// nothing to save, so its Metadata is the whole object.
type decodedObject struct{ obj client.Object }

func (d decodedObject) Key() types.NamespacedName      { return client.ObjectKeyFromObject(d.obj) }
func (d decodedObject) UID() types.UID                 { return d.obj.GetUID() }
func (d decodedObject) ResourceVersion() string        { return d.obj.GetResourceVersion() }
func (d decodedObject) Metadata() runtime.Object       { return d.obj }
func (d decodedObject) Whole() (runtime.Object, error) { return d.obj, nil }

// kindName returns the kind that obj states, or else the name of its Go type.
func kindName(obj runtime.Object) string {
	if kind := obj.GetObjectKind().GroupVersionKind().Kind; kind != "" {
		return kind
	}
	return reflect.Indirect(reflect.ValueOf(obj)).Type().Name()
}

// listenTo registers l with informer. A controller can then have the informer's objects
// delivered again: after it has lost events, or when it takes over their keys.
func (l *listener) listenTo(informer cache.Informer) (toolscache.ResourceEventHandlerRegistration, error) {
	var (
		registering  sync.WaitGroup
		registered   bool
		registration toolscache.ResourceEventHandlerRegistration
	)
	registering.Add(1)
	defer registering.Done()
	// The offer comes first, so that no event is missed by both.
	l.controller.Replays.Offer(l.ctx, func(ctx context.Context, replay change.Replay) error {
		registering.Wait()
		if !registered {
			return nil
		}
		if own, ok := registration.(change.Replayer); ok {
			own.Replay(ctx, replay)
			return nil
		}
		return l.replayBeside(ctx, informer, replay.Number)
	})
	registration, err := informer.AddEventHandler(l)
	registered = err == nil
	return registration, err
}

// replayBeside serves another library's informer, through a second registration. Its
// creates are not in order with the events of the first.
func (l *listener) replayBeside(ctx context.Context, informer cache.Informer, number uint32) error {
	if informer.IsStopped() {
		return nil
	}
	synced := informer.HasSynced()
	registration, err := informer.AddEventHandler(&listener{ctx: l.ctx, deliver: func(e change.Event) {
		if e.InitialList { // later changes reach the first listener anyway
			e.Replay = number
			l.deliver(e)
		}
	}})
	if err != nil {
		return fmt.Errorf("registering with the informer: %w", err)
	}
	finish := func() {
		// An informer that is removed meanwhile never finishes the list, and tells nobody.
		for listed := false; !listed && ctx.Err() == nil && !informer.IsStopped(); {
			waiting, cancel := context.WithTimeout(ctx, time.Second)
			listed = awaitInitialList(waiting, informer, registration)
			cancel()
		}
		if err := informer.RemoveEventHandler(registration); err != nil {
			log.FromContext(l.ctx).Error(err, "Failed to remove a finished replay from its informer")
		}
	}
	if synced {
		finish()
	} else {
		go finish() // A kind that can't be listed must not hold up the others.
	}
	return nil
}
