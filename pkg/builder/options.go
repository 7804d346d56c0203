package builder

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

// ForOption adjusts a call of For.
type ForOption interface {
	ApplyToFor(*ForInput)
}

// OwnsOption adjusts a call of Owns.
type OwnsOption interface {
	ApplyToOwns(*OwnsInput)
}

// WatchesOption adjusts a call of Watches.
type WatchesOption interface {
	ApplyToWatches(anyWatchesInput)
}

// ForInput is what a [ForOption] changes.
type ForInput struct {
	watch
}

// OwnsInput is what an [OwnsOption] changes.
type OwnsInput struct {
	watch
	everyOwner bool
}

// WatchesInput is what a [WatchesOption] changes.
type WatchesInput[request comparable] struct {
	watch
	handler handler.TypedEventHandler[client.Object, request]
}

// anyWatchesInput is a *WatchesInput with any type of key.
type anyWatchesInput interface {
	common() *watch
}

func (w *watch) common() *watch { return w }

// Predicates is the option that [WithPredicates] returns.
type Predicates struct {
	all []predicate.Predicate
}

// WithPredicates filters the events of one watch. It replaces an earlier
// WithPredicates of the same watch, and adds to the builder's WithEventFilter.
func WithPredicates(predicates ...predicate.Predicate) Predicates {
	return Predicates{all: predicates}
}

// ApplyToFor implements [ForOption].
func (p Predicates) ApplyToFor(in *ForInput) { in.predicates = p.all }

// ApplyToOwns implements [OwnsOption].
func (p Predicates) ApplyToOwns(in *OwnsInput) { in.predicates = p.all }

// ApplyToWatches implements [WatchesOption].
func (p Predicates) ApplyToWatches(in anyWatchesInput) { in.common().predicates = p.all }

// OnlyMetadata makes For, Owns or Watches fetch and cache only the objects'
// metadata. Predicates and handlers then get a *metav1.PartialObjectMetadata. Read
// the kind as that type too: a read of its own Go type starts a second, full cache.
var OnlyMetadata = onlyMetadata{}

type onlyMetadata struct{}

func (onlyMetadata) ApplyToFor(in *ForInput)           { in.onlyMetadata = true }
func (onlyMetadata) ApplyToOwns(in *OwnsInput)         { in.onlyMetadata = true }
func (onlyMetadata) ApplyToWatches(in anyWatchesInput) { in.common().onlyMetadata = true }

// MatchEveryOwner makes Owns queue all owners of the kind given to For, not only
// the one that is marked as the controller.
var MatchEveryOwner = &everyOwner{}

type everyOwner struct{}

func (everyOwner) ApplyToOwns(in *OwnsInput) { in.everyOwner = true }

// Optional lets For, Owns or Watches do without the kind's CRD. The controller starts
// although it is absent. The watch begins within 5 s of its installation, and stops
// quietly and frees the cached objects when it is removed, any number of times. That
// needs no permission on CRDs.
//
// While the kind is absent, reading it gives an error for which meta.IsNoMatchError
// is true. If it is the kind given to For, a reconcile that returns this error is
// neither logged nor retried. To index the kind, call IndexField after Complete.
//
// Only the kind's own objects cause events. For keys that should create one once they can, add
// TrackReads and read the kind. If the CRD is removed while the watch is broken, its deletes come
// only when it is installed again. An account that may not list and watch the kind still fails the
// start.
var Optional = optional{}

type optional struct{}

func (optional) ApplyToFor(in *ForInput)           { in.optional = true }
func (optional) ApplyToOwns(in *OwnsInput)         { in.optional = true }
func (optional) ApplyToWatches(in anyWatchesInput) { in.common().optional = true }

// whileServed lets go of the keys that are left over when their kind is removed. If
// it returns, each of its objects comes with a create.
func (b *TypedBuilder[request]) whileServed(c cluster.Cluster, kind schema.GroupKind, r reconcile.TypedReconciler[request]) reconcile.TypedReconciler[request] {
	return reconcile.TypedFunc[request](func(ctx context.Context, key request) (reconcile.Result, error) {
		result, err := r.Reconcile(ctx, key)
		if absent, ok := errors.AsType[*meta.NoKindMatchError](err); !ok || absent.GroupKind != kind {
			return result, err
		}
		if b.inFleet != nil { // The cluster that lacks it may be another.
			own := b.watchedForm(b.primary[0].watch).DeepCopyObject().(client.Object)
			if !meta.IsNoMatchError(c.GetCache().Get(ctx, any(key).(reconcile.Request).NamespacedName, own)) {
				return result, err
			}
		}
		return reconcile.Result{}, nil
	})
}
