package builder

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/reconcile"
)

// Optional lets For, Owns or Watches do without the kind's CRD. The controller starts
// although it is absent. The watch begins within 5 s of its installation, and stops
// quietly and frees the cached objects when it is removed, any number of times. That
// needs no permission on CRDs.
//
// While the kind is absent, reading it gives an error for which meta.IsNoMatchError
// is true. If it is the kind given to For, a reconcile that returns this error is
// neither logged nor retried. To index the kind, call IndexField after Complete.
var Optional = optional{}

type optional struct{}

func (optional) ApplyToFor(in *ForInput)           { in.optional = true }
func (optional) ApplyToOwns(in *OwnsInput)         { in.optional = true }
func (optional) ApplyToWatches(in anyWatchesInput) { in.common().optional = true }

// whileServed lets go of the keys that are left over when their kind is removed. If
// it returns, each of its objects comes with a create.
func whileServed[request comparable](kind schema.GroupKind, r reconcile.TypedReconciler[request]) reconcile.TypedReconciler[request] {
	return reconcile.TypedFunc[request](func(ctx context.Context, key request) (reconcile.Result, error) {
		result, err := r.Reconcile(ctx, key)
		if absent, ok := errors.AsType[*meta.NoKindMatchError](err); ok && absent.GroupKind == kind {
			return reconcile.Result{}, nil
		}
		return result, err
	})
}
