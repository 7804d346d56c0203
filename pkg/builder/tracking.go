package builder

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/control/readtrack"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// TrackReads wakes a key whenever something changes that its reconcile has read
// from a cache, with the reconcile's context. That covers a Get, also one
// that found nothing, and the objects that are in, enter or leave the result of a List.
//
// A run that succeeds replaces what the key depends on, and one that fails adds to it.
// The key's own object, of the kind given to For, wakes it only as its predicates say,
// and when that object is gone the key depends on nothing.
//
// A read that goes past the cache is not tracked. Where that is easy to miss, as when the client
// reads an unstructured object or a kind in DisableFor, it logs one warning for each kind. To say
// that a live read is deliberate, make it with GetAPIReader or another client without a cache.
// That logs none, nor does a subresource's.
func (b *TypedBuilder[request]) TrackReads() *TypedBuilder[request] {
	b.trackReads = true
	return b
}

// primaryKind returns what the keys name, or nil without For. With it, the first of the sources is that of kind.
func (b *TypedBuilder[request]) primaryKind(c cluster.Cluster, kind schema.GroupVersionKind, sources []source.TypedSource[request]) *readtrack.Primary[request] {
	if len(b.primary) == 0 {
		return nil
	}
	// check has made sure that request is reconcile.Request.
	primary := &readtrack.Primary[request]{
		Cluster: hooks.Identify(c.GetConfig(), c.GetHTTPClient()), Kind: kind.GroupKind(),
		ObjectOf: func(key request) types.NamespacedName { return any(key).(reconcile.Request).NamespacedName },
		KeyOf: func(object types.NamespacedName) request {
			return any(reconcile.Request{NamespacedName: object}).(request)
		},
	}
	if answer := sources[0].(kindSource).Locate(); answer != nil {
		if topic, err := answer.Cache.TopicOf(answer.Object); err == nil { // or else the source fails too
			primary.Cluster, primary.Topic = answer.Cache.Identity(), topic
		}
	}
	return primary
}

// tracked returns r, with tracker hearing of its reads.
func tracked[request comparable](tracker *readtrack.Tracker[request], r reconcile.TypedReconciler[request]) reconcile.TypedReconciler[request] {
	return reconcile.TypedFunc[request](func(ctx context.Context, key request) (result reconcile.Result, err error) {
		err = tracker.Run(ctx, key, func() (err error) {
			result, err = r.Reconcile(ctx, key)
			return err
		})
		return result, err
	})
}
