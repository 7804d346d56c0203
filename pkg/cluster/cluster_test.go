package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/log"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m)
}

var must = testenv.Must

// start runs c until stop is called or the test ends.
func start(t *testing.T, c cluster.Cluster) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- c.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(stop)
	c.GetCache().WaitForCacheSync(ctx)
	return stop
}

func createConfigMap(t *testing.T, c cluster.Cluster) *corev1.ConfigMap {
	t.Helper()
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "settings"}, Data: map[string]string{"tier": "gold"}}
	must(t, c.GetClient().Create(t.Context(), cm))
	return cm
}

func TestClientReadsFromTheCacheAndAPIReaderFromTheServer(t *testing.T) {
	reads := &client.CacheOptions{DisableFor: []client.Object{&corev1.Namespace{}}}
	c, err := cluster.New(testenv.Config(t), func(o *cluster.Options) { o.Client.Cache = reads })
	must(t, err)
	if reads.Reader != nil {
		t.Error("the caller's options were changed")
	}
	cm := createConfigMap(t, c)
	key := client.ObjectKeyFromObject(cm)

	must(t, c.GetAPIReader().Get(t.Context(), key, cm))
	must(t, c.GetClient().Get(t.Context(), client.ObjectKey{Name: cm.Namespace}, &corev1.Namespace{}))
	var notStarted *cache.ErrCacheNotStarted
	if err := c.GetClient().Get(t.Context(), key, cm); !errors.As(err, &notStarted) {
		t.Errorf("a cached read before Start: %v", err)
	}

	must(t, c.GetFieldIndexer().IndexField(t.Context(), &corev1.ConfigMap{}, "tier", func(o client.Object) []string {
		return []string{o.(*corev1.ConfigMap).Data["tier"]}
	}))
	start(t, c)
	if err := c.Start(t.Context()); err == nil {
		t.Error("a second Start succeeded")
	}
	var gold corev1.ConfigMapList
	must(t, c.GetClient().List(t.Context(), &gold, client.InNamespace(cm.Namespace), client.MatchingFields{"tier": "gold"}))
	if len(gold.Items) != 1 {
		t.Errorf("the index found %d objects", len(gold.Items))
	}
}

func TestCustomConstructorsGetDefaultsAndTheirErrorsAreReturned(t *testing.T) {
	var forCache cache.Options
	var forClient client.Options
	c, err := cluster.New(testenv.Config(t), func(o *cluster.Options) {
		o.NewCache = func(config *rest.Config, o cache.Options) (cache.Cache, error) {
			forCache = o
			return cache.New(config, o)
		}
		o.NewClient = func(config *rest.Config, o client.Options) (client.Client, error) {
			forClient = o
			return client.New(config, o)
		}
	})
	must(t, err)
	if forCache.Scheme != c.GetScheme() || forCache.Mapper != c.GetRESTMapper() || forCache.HTTPClient != c.GetHTTPClient() {
		t.Errorf("NewCache got %+v", forCache)
	}
	if forClient.Scheme != c.GetScheme() || forClient.Mapper != c.GetRESTMapper() || forClient.Cache.Reader != c.GetCache() {
		t.Errorf("NewClient got %+v", forClient)
	}

	broken := errors.New("broken")
	_, err = cluster.New(testenv.Config(t), func(o *cluster.Options) {
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return nil, broken }
	})
	if !errors.Is(err, broken) || !strings.Contains(err.Error(), "REST mapper") {
		t.Errorf("got %v", err)
	}
}

func TestANameThatNoMetricCanHaveIsRefused(t *testing.T) {
	_, err := cluster.New(&rest.Config{Host: "https://eu.invalid"}, func(o *cluster.Options) { o.Name = "eu-\xff" })
	if err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestStreamingListsAreInflatedAboveGosTransportUnlessAWrapperExpectsThat(t *testing.T) {
	for name, test := range map[string]struct {
		tune func(*rest.Config)
		want string // Go's transport doesn't show its own header in the request
	}{
		"default":        {func(*rest.Config) {}, "gzip"},
		"no compression": {func(c *rest.Config) { c.DisableCompression = true }, ""},
		"wrapped":        {func(c *rest.Config) { c.Wrap(func(next http.RoundTripper) http.RoundTripper { return next }) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			config := rest.CopyConfig(testenv.Config(t))
			config.DisableCompression = false
			test.tune(config)
			c, err := cluster.New(config)
			testenv.Must(t, err)
			url := strings.TrimSuffix(config.Host, "/") + "/api/v1/namespaces?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
			testenv.Must(t, err)
			response, err := c.GetHTTPClient().Do(request)
			testenv.Must(t, err)
			defer response.Body.Close()
			var first metav1.WatchEvent
			testenv.Must(t, json.NewDecoder(response.Body).Decode(&first))
			if got := response.Request.Header.Get("Accept-Encoding"); got != test.want || first.Type != "ADDED" {
				t.Errorf("it accepted %q and got the event %q, want %q and ADDED", got, first.Type, test.want)
			}
		})
	}
}
