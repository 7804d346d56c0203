package source

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/pkg/cache"
)

// optionalHint ends the error of a source whose kind the server doesn't have.
const optionalHint = "; install its CRD, or pass builder.Optional to run without it"

// optionalInformer is an informer of Vane's.
type optionalInformer interface {
	// AllowAbsence makes the removal of the kind no failure, until ctx ends.
	AllowAbsence(ctx context.Context)
}

// AllowAbsence makes the source count as synced while the server doesn't have its
// kind. The builder calls it, before Start.
func (k *kind[object, request]) AllowAbsence() { k.optional = true }

// excuses reports whether err is only the absence of an optional kind.
func (k *kind[object, request]) excuses(err error) bool {
	return k.optional && meta.IsNoMatchError(err)
}

// markOptional tells the kind's informer that it may lose its kind. It returns the
// informer, and does nothing if that is the one that was marked before.
func (k *kind[object, request]) markOptional(ctx context.Context, marked optionalInformer) (optionalInformer, error) {
	informer, err := k.cache.GetInformer(ctx, k.obj, cache.BlockUntilSynced(false))
	if err != nil {
		return marked, err
	}
	current, ok := embedded.Find[optionalInformer](informer)
	if ok && current != marked {
		current.AllowAbsence(ctx)
	}
	return current, nil
}
