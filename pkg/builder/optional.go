package builder

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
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

// optionalCache is a cache of Vane's.
type optionalCache interface {
	ExpectAbsence(client.Object)
}

// makeOptional tells a source of object's kind, and its cache, that the kind may be absent.
func makeOptional(src kindSource, of cache.Cache, object client.Object) {
	src.AllowAbsence()
	if c, ok := embedded.Find[optionalCache](of); ok {
		c.ExpectAbsence(object)
	}
}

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
