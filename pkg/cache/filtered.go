package cache

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/client"
)

// orFiltered takes the outcome of a Get. If that is NotFound and ctx has a [hooks.FilteredRead],
// it looks for the object beyond the cache's selectors.
func (v *view) orFiltered(ctx context.Context, key client.ObjectKey, obj client.Object, outcome error) error {
	if outcome == nil {
		return nil
	}
	read := hooks.FilteredReadFrom(ctx, v.view.Kind().GroupKind(), key.Name)
	if read == nil || !apierrors.IsNotFound(outcome) {
		return outcome
	}
	filter, err := v.view.GetFiltered(ctx, key, obj)
	if filter == nil && err == nil {
		return outcome
	}
	read.Filter.Store(filter)
	return err
}
