package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
)

// The benchmark leaves this file out of every contender but Vane.
func init() {
	jobs[protocol.ReadSecret] = (*operator).watchSecretsByName
	jobs[protocol.KeepChildren] = (*operator).applyAndPrune
}

func (o *operator) watchSecretsByName() job {
	return job{
		configure: func(options *ctrl.Options) {
			options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {ByName: true}}
		},
		watch: func(_ context.Context, _ ctrl.Manager, b *builder.Builder) error {
			b.TrackReads()
			return nil
		},
		reconcile: o.readSecret,
	}
}

func (o *operator) applyAndPrune() job {
	return job{reconcile: func(ctx context.Context, shard *api.Shard) error {
		set := children.For(o.client, shard, objects(desired.Kinds())...)
		if err := set.Apply(ctx, objects(desired.Children(shard))...); err != nil {
			return err
		}
		return o.kept(shard, set.Prune(ctx))
	}}
}

func objects(from []desired.Object) []client.Object {
	to := make([]client.Object, len(from))
	for i, obj := range from {
		to[i] = obj
	}
	return to
}
