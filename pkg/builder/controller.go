// Package builder wires controllers and webhooks into a manager.
//
// [ControllerManagedBy] begins a controller. For names the kind that it reconciles, Owns
// the kinds that it creates, and Watches or TrackReads whatever else it depends on.
// Complete adds it to the manager, and reports any mistake.
//
// [WebhookManagedBy] does the same for a kind's defaulter, validator and conversion.
package builder

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/control/readtrack"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/internal/wiring"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// Builder is a [TypedBuilder] for the usual keys.
type Builder = TypedBuilder[reconcile.Request]

// TypedBuilder collects the watches and options of one controller. Its methods may
// be called in any order. Mistakes are reported by Build or Complete.
type TypedBuilder[request comparable] struct {
	mgr            manager.Manager
	name           string
	options        controller.TypedOptions[request]
	logConstructor func(*request) logr.Logger
	sharded        bool
	// inFleet, if set, makes the controller. It keeps a copy of the builder, for the clusters that join later.
	inFleet func(b TypedBuilder[request], name string, kind schema.GroupVersionKind, options controller.TypedOptions[request]) (controller.TypedController[request], error)

	primary []ForInput // more than one is a mistake
	owned   []OwnsInput
	watched []WatchesInput[request]
	raw     []source.TypedSource[request]
	filters []predicate.Predicate

	trackReads bool
}

// ControllerManagedBy begins a controller that m will run.
func ControllerManagedBy(m manager.Manager) *Builder {
	return TypedControllerManagedBy[reconcile.Request](m)
}

// TypedControllerManagedBy begins a controller with its own type of key. For and
// Owns queue a reconcile.Request, so one with another type uses Watches and Named.
func TypedControllerManagedBy[request comparable](m manager.Manager) *TypedBuilder[request] {
	return &TypedBuilder[request]{mgr: m}
}

// For names the kind that the controller reconciles. Each event of such an object
// queues that object.
func (b *TypedBuilder[request]) For(object client.Object, opts ...ForOption) *TypedBuilder[request] {
	in := ForInput{watch: watch{object: object}}
	for _, opt := range opts {
		opt.ApplyToFor(&in)
	}
	b.primary = append(b.primary, in)
	return b
}

// Owns names a kind that the controller creates. Each event of such an object queues
// its controlling owner, if that is of the kind given to For.
func (b *TypedBuilder[request]) Owns(object client.Object, opts ...OwnsOption) *TypedBuilder[request] {
	in := OwnsInput{watch: watch{object: object}}
	for _, opt := range opts {
		opt.ApplyToOwns(&in)
	}
	b.owned = append(b.owned, in)
	return b
}

// Watches passes the events of a kind to a handler, which chooses the keys to queue.
func (b *TypedBuilder[request]) Watches(object client.Object, eventHandler handler.TypedEventHandler[client.Object, request], opts ...WatchesOption) *TypedBuilder[request] {
	in := WatchesInput[request]{watch: watch{object: object}, handler: eventHandler}
	for _, opt := range opts {
		opt.ApplyToWatches(&in)
	}
	b.watched = append(b.watched, in)
	return b
}

// WatchesMetadata is Watches with [OnlyMetadata].
func (b *TypedBuilder[request]) WatchesMetadata(object client.Object, eventHandler handler.TypedEventHandler[client.Object, request], opts ...WatchesOption) *TypedBuilder[request] {
	return b.Watches(object, eventHandler, append([]WatchesOption{OnlyMetadata}, opts...)...)
}

// WatchesRawSource adds any source. WithEventFilter doesn't apply to it.
func (b *TypedBuilder[request]) WatchesRawSource(src source.TypedSource[request]) *TypedBuilder[request] {
	b.raw = append(b.raw, src)
	return b
}

// WithEventFilter adds a predicate to every For, Owns and Watches, so it sees
// objects of all their kinds.
func (b *TypedBuilder[request]) WithEventFilter(p predicate.Predicate) *TypedBuilder[request] {
	b.filters = append(b.filters, p)
	return b
}

// WithOptions sets the controller's options, in place of any set before.
func (b *TypedBuilder[request]) WithOptions(options controller.TypedOptions[request]) *TypedBuilder[request] {
	b.options = options
	return b
}

// WithLogConstructor sets the LogConstructor of the controller's options.
func (b *TypedBuilder[request]) WithLogConstructor(logConstructor func(*request) logr.Logger) *TypedBuilder[request] {
	b.logConstructor = logConstructor
	return b
}

// Named sets the name that identifies the controller in logs and metrics, which
// must be unique. The default is the kind given to For, in lower case.
func (b *TypedBuilder[request]) Named(name string) *TypedBuilder[request] {
	b.name = name
	return b
}

// Complete is Build for callers that have no use for the controller.
func (b *TypedBuilder[request]) Complete(r reconcile.TypedReconciler[request]) error {
	_, err := b.Build(r)
	return err
}

// Build makes the controller and adds it to the manager. If it finds a mistake,
// the manager is left as it was.
func (b *TypedBuilder[request]) Build(r reconcile.TypedReconciler[request]) (controller.TypedController[request], error) {
	if err := b.check(r); err != nil {
		return nil, fmt.Errorf("building a controller: %w", err)
	}
	kind, err := b.checkWatches()
	if err != nil {
		return nil, fmt.Errorf("building a controller: %w", err)
	}
	name := cmp.Or(b.name, strings.ToLower(kind.Kind))
	options := b.completeOptions(name, kind, r)
	if b.inFleet != nil {
		return b.inFleet(*b, name, kind, options)
	}
	part := b.partIn(b.mgr, kind, options.Reconciler)
	options.Reconciler = part.Reconciler
	return controller.NewTyped(name, b.completeWith(part.Sources, func(c manager.Runnable) {
		c.(readtrack.Controller[request]).SetPrimary(part.Primary)
	}), options)
}

// partIn returns what the controller has in one cluster.
func (b *TypedBuilder[request]) partIn(c cluster.Cluster, kind schema.GroupVersionKind, r reconcile.TypedReconciler[request]) wiring.Part[request] {
	if len(b.primary) > 0 && b.primary[0].optional {
		r = b.whileServed(c, kind.GroupKind(), r)
	}
	sources := b.sources(c)
	part := wiring.Part[request]{Sources: sources, Reconciler: r}
	part.Primary = func() *readtrack.Primary[request] { return b.primaryKind(c, kind, sources) }
	if b.trackReads {
		tracker := readtrack.New(part.Primary())
		part.Sources, part.Reconciler = append(sources, tracker), tracked(tracker, r)
	}
	return part
}

func (b *TypedBuilder[request]) check(r reconcile.TypedReconciler[request]) error {
	keyType := reflect.TypeFor[request]()
	switch {
	case nilable.IsNil(b.mgr):
		return errors.New("must provide a non-nil Manager")
	case r == nil && b.options.Reconciler == nil:
		return errors.New("must provide a non-nil Reconciler")
	case r != nil && b.options.Reconciler != nil:
		return errors.New("there are two reconcilers: one in WithOptions, and one given to Build or Complete")
	case len(b.primary) > 1:
		return errors.New("more than one call of For; use Watches for further kinds")
	case len(b.primary) == 0 && len(b.owned) > 0:
		return errors.New("a call of Owns needs one of For, which names the owner's kind")
	case len(b.primary)+len(b.watched)+len(b.raw) == 0:
		return errors.New("nothing is watched; call For, Watches or WatchesRawSource")
	case len(b.primary) == 0 && b.name == "":
		return errors.New("it has no name; call For or Named")
	case len(b.primary) > 0 && keyType != reflect.TypeFor[reconcile.Request]():
		return fmt.Errorf("the key type is %s, but For and Owns queue a reconcile.Request; use Watches", keyType)
	case b.sharded:
		return b.checkSharded()
	}
	return nil
}

// completeOptions fills in what depends on kind, which is empty without For.
func (b *TypedBuilder[request]) completeOptions(name string, kind schema.GroupVersionKind, r reconcile.TypedReconciler[request]) controller.TypedOptions[request] {
	options, defaults := b.options, b.mgr.GetControllerOptions()
	if r != nil {
		options.Reconciler = r
	}
	if options.MaxConcurrentReconciles <= 0 && !kind.Empty() {
		options.MaxConcurrentReconciles = defaults.GroupKindConcurrency[kind.GroupKind().String()]
	}
	options.DefaultFromConfig(defaults)
	if options.Logger.GetSink() == nil {
		options.Logger = b.mgr.GetLogger()
	}
	if b.logConstructor != nil {
		options.LogConstructor = b.logConstructor
	}
	if options.LogConstructor == nil {
		options.LogConstructor = kindLogConstructor[request](options.Logger.WithValues("controller", name), kind)
	}
	return options
}

func kindLogConstructor[request comparable](root logr.Logger, kind schema.GroupVersionKind) func(*request) logr.Logger {
	if !kind.Empty() {
		root = root.WithValues("controllerGroup", kind.Group, "controllerKind", kind.Kind)
	}
	return func(key *request) logr.Logger {
		req, ok := any(key).(*reconcile.Request)
		switch {
		case !ok || req == nil:
			return root
		case kind.Empty():
			return root.WithValues("namespace", req.Namespace, "name", req.Name)
		default:
			return root.WithValues(kind.Kind, klog.KRef(req.Namespace, req.Name), "namespace", req.Namespace, "name", req.Name)
		}
	}
}

// completeBeforeAdd gives the controller its sources before a running manager can start it,
// since workers wait only for the sources that are there at the start.
type completeBeforeAdd[request comparable] struct {
	manager.Manager
	sources []source.TypedSource[request]
	scope   replica.KeyScope // nil unless it is Sharded
	wire    func(controller manager.Runnable)
}

func (b *TypedBuilder[request]) completeWith(sources []source.TypedSource[request], wire func(manager.Runnable)) manager.Manager {
	m := completeBeforeAdd[request]{Manager: b.mgr, sources: sources, wire: wire}
	if b.sharded {
		m.scope = b.keyScope()
	}
	return m
}

func (m completeBeforeAdd[request]) Add(r manager.Runnable) error {
	m.wire(r)
	if m.scope != nil {
		r.(replica.Controller).Shard(m.scope)
	}
	for _, src := range m.sources {
		if err := r.(controller.TypedController[request]).Watch(src); err != nil {
			return err
		}
	}
	return m.Manager.Add(r)
}
