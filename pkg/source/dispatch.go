package source

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/change"
	"github.com/vane/vane/internal/metaonly"
	"github.com/vane/vane/internal/redeliver"
	"github.com/vane/vane/internal/run"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// dispatcher takes an informer's changes through predicates to a handler, and
// decodes no more of each object than those will read.
type dispatcher[object any, request comparable] struct {
	ctx     context.Context
	handler handler.TypedEventHandler[object, request]
	queue   workqueue.TypedRateLimitingInterface[request]
	inbox   run.Inbox[request] // nil unless the queue is a controller's

	predicates   []predicate.TypedPredicate[object]
	onlyMetadata bool
}

func newListener[object any, request comparable](
	ctx context.Context,
	queue workqueue.TypedRateLimitingInterface[request],
	h handler.TypedEventHandler[object, request],
	predicates []predicate.TypedPredicate[object],
) *listener {
	d := &dispatcher[object, request]{ctx: ctx, handler: h, queue: queue, predicates: predicates}
	d.inbox, _ = queue.(run.Inbox[request])
	d.onlyMetadata = metaonly.Handler(h) && !slices.ContainsFunc(predicates, func(p predicate.TypedPredicate[object]) bool { return !metaonly.Predicate(p) })

	handle := d.dispatch
	if inbox, ok := queue.(run.Inbox[reconcile.Request]); ok && len(predicates) == 0 && metaonly.ObjectHandler(h) {
		handle = func(e change.Event) {
			inbox.Wake(reconcile.Request{NamespacedName: keyOf(e)}, run.Cause{Change: e})
		}
	}
	return &listener{ctx: ctx, events: redeliver.New(ctx, redeliver.Handler[types.NamespacedName, change.Event]{
		Handle:  handle,
		Key:     keyOf,
		OnPanic: func(e change.Event, p redeliver.Panic) { reportPanic(ctx, kindOf(e), keyOf(e), p) },
	})}
}

func (d *dispatcher[object, request]) dispatch(e change.Event) {
	before, oldBroken, oldErr := d.decode(e.Old)
	after, newBroken, newErr := d.decode(e.New)
	if err := cmp.Or(oldErr, newErr); err != nil {
		log.FromContext(d.ctx).Error(err, "Ignoring an event", "object", keyOf(e))
		return
	}
	broken := oldBroken || newBroken

	switch {
	case e.Old == nil:
		created := event.TypedCreateEvent[object]{Object: after, IsInInitialList: e.InitialList}
		if passes(d, e, broken, predicate.TypedPredicate[object].Create, created) {
			d.handler.Create(d.ctx, created, d.queueFor(e))
		}
	case e.New == nil:
		deleted := event.TypedDeleteEvent[object]{Object: before, DeleteStateUnknown: e.StateUnknown}
		if passes(d, e, broken, predicate.TypedPredicate[object].Delete, deleted) {
			d.handler.Delete(d.ctx, deleted, d.queueFor(e))
		}
	default:
		updated := event.TypedUpdateEvent[object]{ObjectOld: before, ObjectNew: after}
		if passes(d, e, broken, predicate.TypedPredicate[object].Update, updated) {
			d.handler.Update(d.ctx, updated, d.queueFor(e))
		}
	}
}

// decode returns as much of version as is needed. If that is all of it and it is
// broken, the metadata stands in. The cache has reported the fault.
func (d *dispatcher[object, request]) decode(version change.Object) (obj object, broken bool, err error) {
	if version == nil {
		return obj, false, nil
	}
	var decoded runtime.Object
	if !d.onlyMetadata {
		decoded, err = version.Whole()
		broken = err != nil
	}
	if d.onlyMetadata || broken {
		decoded = version.Metadata()
	}
	obj, ok := decoded.(object)
	if !ok {
		return obj, broken, fmt.Errorf("the informer holds %T, but the handler takes %s", decoded, reflect.TypeFor[object]())
	}
	return obj, broken, nil
}

func (d *dispatcher[object, request]) queueFor(e change.Event) workqueue.TypedRateLimitingInterface[request] {
	if d.inbox == nil {
		return d.queue
	}
	return d.inbox.Because(run.Cause{Change: e})
}

// passes asks the predicates about a typed event. If its object is broken, it skips
// the user's, which would judge by fields that are missing.
func passes[object any, request comparable, E any](
	d *dispatcher[object, request], e change.Event, broken bool, ask func(predicate.TypedPredicate[object], E) bool, typed E,
) bool {
	for i, p := range d.predicates {
		if broken && !metaonly.Predicate(p) || ask(p, typed) {
			continue
		}
		if d.inbox != nil {
			d.inbox.Filtered(e, i)
		}
		return false
	}
	return true
}

func keyOf(e change.Event) types.NamespacedName { return e.Latest().Key() }

func kindOf(e change.Event) string {
	if e.Kind.Kind != "" {
		return e.Kind.Kind
	}
	return kindName(e.Latest().Metadata())
}
