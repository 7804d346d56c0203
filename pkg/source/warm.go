package source

import (
	"context"

	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/internal/replica/handover"
	"github.com/vane/vane/pkg/cache"
)

// Warm implements [handover.Warmer]. It leaves bad arguments for Start to report.
func (k *kind[object, request]) Warm(ctx context.Context, covers handover.Covers) error {
	if nilable.IsNil(k.obj) || nilable.IsNil(k.cache) || !covers(k.cache) {
		return nil
	}
	if k.optional {
		_, err := k.markOptional(ctx, nil)
		if k.excuses(err) {
			return handover.ErrNotYet
		}
		return err
	}
	_, err := k.cache.GetInformer(ctx, k.obj, cache.BlockUntilSynced(false))
	return err
}
