package cache_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
)

func TestANamedClustersSeriesGoWithItsLastCache(t *testing.T) {
	f := newFixture(t).build(cache.Options{})
	f.must(f.other.Create(t.Context(), f.widget("bad", "1")))
	f.must(f.other.Patch(t.Context(), formWith(formsOf(testapi.WidgetKind)[1], f.key("bad")), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":"plenty"}}`))))
	run := func(name string) (stop func()) {
		c, err := cluster.New(testenv.Config(t), func(o *cluster.Options) {
			o.Name, o.Scheme, o.Cache.DefaultNamespaces = name, testapi.Scheme(), map[string]cache.Config{f.key("bad").Namespace: {}}
		})
		f.must(err)
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan error)
		go func() { done <- c.Start(ctx) }()
		stop = sync.OnceFunc(func() {
			cancel()
			f.must(<-done)
		})
		t.Cleanup(stop)
		c.GetCache().WaitForCacheSync(ctx)
		if _, ok := errors.AsType[*cache.UndecodableError](c.GetClient().Get(ctx, f.key("bad"), &testapi.Widget{})); !ok {
			t.Fatal("the object decodes")
		}
		return stop
	}
	expect := func(labels string, value float64, series int) {
		t.Helper()
		for _, name := range []string{"vane_cache_objects", "vane_cache_undecodable_objects", "vane_cache_decode_errors_total"} {
			if gotValue, gotSeries := metrictest.Sum(t, name, labels); gotValue != value || gotSeries != series {
				t.Errorf("%s{%s} is %v in %d series, want %v in %d", name, labels, gotValue, gotSeries, value, series)
			}
		}
	}

	run("")
	run("us")
	first, successor := run("eu"), run("eu")
	expect("cluster=", 0, 0)
	expect("cluster=eu", 2, 1)
	first()
	metrictest.Expect(t, 1, "vane_cache_objects", "cluster=eu")
	metrictest.Expect(t, 2, "vane_cache_decode_errors_total", "cluster=eu")
	successor()
	expect("cluster=eu", 0, 0)
	expect("cluster=us", 1, 1)
}
