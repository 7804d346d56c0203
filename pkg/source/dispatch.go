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

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/redeliver"
	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/metaonly"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// dispatcher takes an informer's changes through predicates to a handler, and
// decodes no more of each object than those will read.
type dispatcher[object any, request comparable] struct {
	ctx        context.Context
	handler    handler.TypedEventHandler[object, request]
	queue      workqueue.TypedRateLimitingInterface[request]
	controller *link.Link
	// ownHandler says that the handler gives the keys of unchanged objects low priority.
	ownHandler bool

	predicates     []predicate.TypedPredicate[object]
	userPredicates bool // some of them run the user's code
	onlyMetadata   bool

	// lastGood has, for an object that has ceased to decode, the last version that did.
	lastGood map[types.NamespacedName]change.Object
}

func newListener[object any, request comparable](
	ctx context.Context,
	controller *link.Link,
	queue workqueue.TypedRateLimitingInterface[request],
	h handler.TypedEventHandler[object, request],
	predicates []predicate.TypedPredicate[object],
) *listener {
	d := &dispatcher[object, request]{
		ctx: ctx, handler: h, queue: queue, controller: controller, ownHandler: metaonly.OwnHandler(h),
		predicates: predicates, lastGood: map[types.NamespacedName]change.Object{},
	}
	d.userPredicates = slices.ContainsFunc(predicates, func(p predicate.TypedPredicate[object]) bool { return !metaonly.Predicate(p) })
	d.onlyMetadata = metaonly.Handler(h) && !d.userPredicates

	handle := d.dispatch
	if !d.onlyMetadata {
		handle = link.Guard(ctx, controller, handle)
	}
	if own, ok := any(queue).(*link.Queue[reconcile.Request]); ok && len(predicates) == 0 && metaonly.ObjectHandler(h) {
		handle = func(e change.Event) {
			own.Wake(reconcile.Request{NamespacedName: keyOf(e)}, schedule.Cause{Change: e})
		}
	}
	return &listener{
		ctx:        ctx,
		deliver:    redeliver.Changes(ctx, handle, func(e change.Event, p redeliver.Panic) { reportPanic(ctx, kindOf(e), keyOf(e), p) }).Deliver,
		controller: controller,
	}
}

// side is one version in an event, as predicates and the handler get it.
type side[object any] struct {
	obj     object
	present bool
	broken  bool // obj is a stand-in
}

func (d *dispatcher[object, request]) dispatch(e change.Event) {
	before, oldErr := d.decode(e.Old)
	after, newErr := d.decode(e.New)
	if err := cmp.Or(oldErr, newErr); err != nil {
		log.FromContext(d.ctx).Error(err, "Ignoring an event", "object", keyOf(e))
		return
	}
	if after.broken {
		if before.present && !before.broken {
			d.lastGood[keyOf(e)] = e.Undecoded().Old
		}
		d.deliver(e, before, after, e.Merged)
		return
	}

	// An object that is mended or gone goes on from where it last decoded, or else is new.
	mended := before.broken || d.onlyMetadata && e.WasUndecodable && decodes(e.New)
	if before.broken {
		if last := d.lastGood[keyOf(e)]; last != nil && last.UID() == e.Old.UID() {
			before, _ = d.decode(last) // it has before
			e.StateUnknown = !after.present
		} else if after.present {
			before = side[object]{}
		}
	}
	d.deliver(e, before, after, mended || e.Merged)
	if len(d.lastGood) > 0 {
		delete(d.lastGood, keyOf(e))
	}
}

func decodes(version change.Object) bool {
	if version == nil {
		return false
	}
	_, err := version.Whole()
	return err == nil
}

// unfiltered says which keys an event queues whose new version is broken, if that lets it past a predicate.
func (d *dispatcher[object, request]) unfiltered() schedule.Unfiltered {
	switch {
	case !d.userPredicates:
		return 0
	case metaonly.ObjectHandler(d.handler):
		return schedule.UnfilteredSelf
	default:
		return schedule.UnfilteredOthers
	}
}

// deliver gives the handler e with those sides, if the predicates agree. They can't judge
// an update by its sides if there were versions between them, so orCreate also lets it
// pass as a create.
func (d *dispatcher[object, request]) deliver(e change.Event, before, after side[object], orCreate bool) {
	broken := before.broken || after.broken
	created := event.TypedCreateEvent[object]{Object: after.obj, IsInInitialList: e.InitialList}
	deleted := event.TypedDeleteEvent[object]{Object: before.obj, DeleteStateUnknown: e.StateUnknown}
	updated := event.TypedUpdateEvent[object]{ObjectOld: before.obj, ObjectNew: after.obj}
	refuser := none
	switch {
	case !before.present:
		refuser = firstToRefuse(d.predicates, broken, predicate.TypedPredicate[object].Create, created)
	case !after.present:
		refuser = firstToRefuse(d.predicates, broken, predicate.TypedPredicate[object].Delete, deleted)
	case !orCreate || firstToRefuse(d.predicates, broken, predicate.TypedPredicate[object].Create, created) != none:
		refuser = firstToRefuse(d.predicates, broken, predicate.TypedPredicate[object].Update, updated)
	}
	if refuser != none {
		d.controller.Filtered(e, refuser)
		return
	}

	cause := schedule.Cause{Change: e}
	if after.broken {
		cause.Unfiltered = d.unfiltered()
	}
	var priority *int
	if d.ownHandler {
		priority = schedule.PriorityOf(e)
	}
	queue, done := link.Handling(d.controller, d.queue, cause, priority)
	defer done()
	switch {
	case !before.present:
		d.handler.Create(d.ctx, created, queue)
	case !after.present:
		d.handler.Delete(d.ctx, deleted, queue)
	default:
		d.handler.Update(d.ctx, updated, queue)
	}
}

// decode returns as much of version as is needed. If that is all of it and it is
// broken, the cache has reported the fault.
func (d *dispatcher[object, request]) decode(version change.Object) (s side[object], err error) {
	if version == nil {
		return s, nil
	}
	var decoded runtime.Object
	if d.onlyMetadata {
		decoded = version.Metadata()
	} else if decoded, err = version.Whole(); err != nil {
		decoded, s.broken = change.StandIn(version), true
	}
	if s.obj, s.present = decoded.(object); !s.present {
		return s, fmt.Errorf("the informer holds %T, but the handler takes %s", decoded, reflect.TypeFor[object]())
	}
	return s, nil
}

// none is the index of no predicate.
const none = -1

// firstToRefuse asks the predicates about a typed event. If its object is broken, it skips
// the user's, which would judge by fields that are missing.
func firstToRefuse[object, E any](
	predicates []predicate.TypedPredicate[object], broken bool, ask func(predicate.TypedPredicate[object], E) bool, typed E,
) int {
	return slices.IndexFunc(predicates, func(p predicate.TypedPredicate[object]) bool {
		return (!broken || metaonly.Predicate(p)) && !ask(p, typed)
	})
}

func keyOf(e change.Event) types.NamespacedName { return e.Latest().Key() }

func kindOf(e change.Event) string {
	if e.Kind.Kind != "" {
		return e.Kind.Kind
	}
	return kindName(e.Latest().Metadata())
}
