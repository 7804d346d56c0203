package cache_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestANamespaceWithoutARoleHidesNoOtherFromAMapFunction(t *testing.T) {
	f, mapped := newSelecting(t), &journal{}
	f.tenant("a").granted().join()
	f.tenant("b").join()
	f.build(f.selecting(cache.Options{})).start()
	keys := queue.New[reconcile.Request]("")
	defer keys.ShutDown()
	f.must(source.Kind(f.cache, &corev1.ConfigMap{}, handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ *corev1.ConfigMap) []reconcile.Request {
		list := &corev1.ConfigMapList{}
		if err := f.client.List(ctx, list); err != nil {
			mapped.add(err.Error())
		} else {
			mapped.add(describeAll(list))
		}
		return nil
	})).Start(t.Context(), keys))
	mapped.await(t, "a=1")
}
