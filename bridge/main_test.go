package bridge_test

import (
	"context"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vane/vane/bridge"
	"github.com/vane/vane/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// controller-runtime's own cache, which these tests compare with, can leave a
	// filtered watch behind. Vane's makes none.
	testenv.Main(m, goleak.IgnoreTopFunction("k8s.io/apimachinery/pkg/watch.(*filteredWatch).loop"))
}

// onBothCaches holds the bridge to what controller-runtime's own cache does.
func onBothCaches(t *testing.T, test func(t *testing.T, newCache cache.NewCacheFunc)) {
	t.Run("controller-runtime", func(t *testing.T) { test(t, cache.New) })
	t.Run("bridge", func(t *testing.T) { test(t, bridge.NewCache) })
}

var check = testenv.Must

// runUntilCleanup runs start, and waits for it at the end of the test.
func runUntilCleanup(t *testing.T, start func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- start(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func startCache(t *testing.T, newCache cache.NewCacheFunc, config *rest.Config, opts cache.Options) cache.Cache {
	t.Helper()
	c, err := newCache(config, opts)
	check(t, err)
	runUntilCleanup(t, c.Start)
	if !c.WaitForCacheSync(t.Context()) {
		t.Fatal("the cache did not start")
	}
	return c
}

func directClient(t *testing.T) client.Client {
	t.Helper()
	c, err := client.New(testenv.Config(t), client.Options{})
	check(t, err)
	return c
}

// createConfigMap gives the ConfigMap its color both as a label and as data.
func createConfigMap(t *testing.T, namespace, name, color string) *corev1.ConfigMap {
	t.Helper()
	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"color": color}},
		Data:       map[string]string{"color": color},
	}
	check(t, directClient(t).Create(t.Context(), cm))
	return cm
}

func wantConfigMaps(t *testing.T, r client.Reader, want []string, opts ...client.ListOption) {
	t.Helper()
	var list corev1.ConfigMapList
	check(t, r.List(t.Context(), &list, opts...))
	var got []string
	for _, cm := range list.Items {
		got = append(got, cm.Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("List with %v returned %v, want %v", opts, got, want)
	}
}

func inNamespaces(names ...string) map[string]cache.Config {
	configs := map[string]cache.Config{}
	for _, name := range names {
		configs[name] = cache.Config{}
	}
	return configs
}
