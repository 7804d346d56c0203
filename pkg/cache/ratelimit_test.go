package cache_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func TestQPSHoldsForEachWatchApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// A watch may list once, and without bookmarks it has to.
	f.config.QPS, f.config.Burst = 1e-6, 1
	namespaces := map[string]cache.Config{f.namespace: {}, "default": {}, "kube-public": {}}
	f.build(cache.Options{DefaultNamespaces: namespaces, DefaultEnableWatchBookmarks: new(false), Mapper: f.other.RESTMapper()}).start()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	f.must(f.cache.List(ctx, &corev1.ConfigMapList{}))
	f.must(f.cache.List(ctx, &corev1.SecretList{}))

	// The next list would have to wait for days, so a read that needs one fails.
	writer, err := client.New(f.config, client.Options{Mapper: f.other.RESTMapper(), Cache: &client.CacheOptions{Reader: f.cache}})
	f.must(err)
	f.must(f.other.Create(ctx, f.configMap("a", "1")))
	defer f.tap.Hold()()
	f.must(writer.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(f.namespace)))
	if err := f.cache.List(f.inReconcile(), &corev1.ConfigMapList{}); !strings.Contains(fmt.Sprint(err), "rate limiter") {
		t.Errorf("a list beyond the limit: %v", err)
	}
}

func TestListsAreNotThrottledWithoutQPS(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	unlimited := rest.CopyConfig(f.config)
	f.config.QPS, f.config.Burst = 0, 0
	f.verbosity = 3 // at which client-go logs its waits
	f.build(cache.Options{}).start()
	writer, err := client.New(unlimited, client.Options{Cache: &client.CacheOptions{Reader: f.cache}})
	f.must(err)
	f.wantListed("", &corev1.ConfigMapList{})

	const rounds = 3 * rest.DefaultBurst
	defer f.tap.Hold()()
	for i := range rounds {
		f.must(writer.Create(t.Context(), f.configMap(fmt.Sprint("c", i), "1")))
		f.must(writer.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(f.namespace)))
		f.must(f.cache.List(f.inReconcile(), &corev1.ConfigMapList{}))
	}
	if lists := f.requests("configmaps", false); lists < rounds || f.logged.count("throttling") > 0 {
		t.Errorf("%d lists in %d rounds, and this log: %q", lists, rounds, f.logged.all())
	}
}
