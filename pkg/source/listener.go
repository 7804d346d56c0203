package source

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

// listener is what a source registers with an informer. Vane's informers call
// OnChange. Others call client-go's three methods, which translate to it.
type listener struct {
	ctx        context.Context
	events     deliverer
	controller *link.Link // nil for a replay
}

var (
	_ change.Handler                  = (*listener)(nil)
	_ toolscache.ResourceEventHandler = (*listener)(nil)
)

func (l *listener) OnChange(e change.Event) {
	l.events.Deliver(e)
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
