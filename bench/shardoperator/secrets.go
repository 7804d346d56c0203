package main

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
)

const secretIndex = "secret"

// watchAllSecrets is how controller-runtime learns that a Secret has changed: an
// index, a watch of the whole kind and a map function.
func (o *operator) watchAllSecrets() job {
	j := job{reconcile: o.readSecret}
	var form []builder.WatchesOption
	if o.settings.Uncached {
		form = append(form, builder.OnlyMetadata)
		j.configure = func(options *ctrl.Options) {
			options.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}
		}
	}
	j.watch = func(ctx context.Context, mgr ctrl.Manager, b *builder.Builder) error {
		b.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(o.readersOf), form...)
		return mgr.GetFieldIndexer().IndexField(ctx, &api.Shard{}, secretIndex, func(shard client.Object) []string {
			return []string{shard.GetAnnotations()[protocol.SecretAnnotation]}
		})
	}
	return j
}

func (o *operator) readersOf(ctx context.Context, secret client.Object) []ctrl.Request {
	var shards api.ShardList
	err := o.client.List(ctx, &shards, client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()})
	if err != nil {
		o.progress.Fail(err)
	}
	var requests []ctrl.Request
	for i := range shards.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&shards.Items[i])})
	}
	return requests
}

// readSecret counts each version of the Secret as progress.
func (o *operator) readSecret(ctx context.Context, shard *api.Shard) error {
	var secret corev1.Secret
	name := client.ObjectKey{Namespace: shard.Namespace, Name: shard.Annotations[protocol.SecretAnnotation]}
	if err := o.client.Get(ctx, name, &secret); err != nil {
		return err
	}
	key := client.ObjectKeyFromObject(shard)
	o.checksums[key].Store(protocol.Checksum(name, secret.Data))
	o.progress.Saw(key, secret.ResourceVersion)
	return nil
}

// checksums has, for each Shard, that of the Secret which it has last read.
type checksums map[client.ObjectKey]*atomic.Uint32

func newChecksums(shards []client.ObjectKey) checksums {
	c := make(checksums, len(shards))
	for _, key := range shards {
		c[key] = new(atomic.Uint32)
	}
	return c
}

func (c checksums) sum() (sum float64) {
	for _, checksum := range c {
		sum += float64(checksum.Load())
	}
	return sum
}
