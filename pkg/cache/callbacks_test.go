package cache_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestANamespaceWithoutARoleHidesNoOtherFromAMapFunction(t *testing.T) {
	t.Parallel()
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
	// A replay may follow, if a parallel test's read fails meanwhile.
	testenv.Eventually(t, "the map function", func() bool { return len(mapped.all()) > 0 })
	if got := mapped.all()[0]; got != "a=1" {
		t.Errorf("it has listed %q, want a=1", got)
	}
}

func TestAWatchCallsItsTransformForOneObjectAtATime(t *testing.T) {
	t.Parallel()
	var running atomic.Int32
	f := newFixture(t).build(cache.Options{DefaultTransform: func(obj any) (any, error) {
		if running.Add(1) > 1 {
			t.Error("two calls overlap")
		}
		defer running.Add(-1)
		time.Sleep(5 * time.Millisecond) // long enough to meet another
		return obj, nil
	}}).start()
	f.wantListed("", &corev1.ConfigMapList{})
	var writers errgroup.Group
	for i := range 20 {
		writers.Go(func() error { return f.client.Create(t.Context(), f.configMap(fmt.Sprint("c", i), "1")) })
	}
	f.must(writers.Wait())
}
