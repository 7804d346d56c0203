package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/pkg/children"
)

// The benchmark leaves this file out of every contender but the one with children.
func init() { owned, keepChildren = nil, (*reconciler).applyAndPrune }

func (r *reconciler) applyAndPrune(ctx context.Context, shard *api.Shard, wanted []desired.Object) error {
	set := children.For(r.Client, shard, &appsv1.Deployment{}, &corev1.Service{})
	if err := set.Apply(ctx, wanted[0], wanted[1]); err != nil {
		return err
	}
	return set.Prune(ctx)
}
