package cache

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// explainNotFound takes the error of a Get, and adds to a NotFound why the object may exist all the same.
// With a [hooks.FilteredRead] in ctx, it looks for the object beyond the cache's selectors.
func (v *view) explainNotFound(ctx context.Context, key client.ObjectKey, obj client.Object, outcome error) error {
	missing, ok := outcome.(*apierrors.StatusError) //nolint:errorlint // the view's own is not wrapped
	switch {
	case !ok || !apierrors.IsNotFound(missing) || missing.ErrStatus.Details == nil:
		return outcome
	case v.namespaced && key.Namespace == "":
		// It stays NotFound, since a reconciler would retry any other error for ever.
		missing.ErrStatus.Message += ": the kind is namespaced, and the key has no namespace"
		return missing
	case !v.view.MayFilter(key):
		return missing
	}
	missing.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: hooks.CauseFiltered, Message: "the cache holds only what its selectors match"}}
	read := hooks.FilteredReadFrom(ctx, v.view.Kind().GroupKind(), key.Name)
	if read == nil {
		return missing
	}
	filter, err := v.view.GetFiltered(ctx, key, obj)
	if filter == nil && err == nil {
		return outcome
	}
	read.Filter.Store(filter)
	return err
}
