package cluster_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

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

func TestBothRecordersWriteEventsEvenBeforeStart(t *testing.T) {
	c, err := cluster.New(testenv.Config(t))
	must(t, err)
	cm := createConfigMap(t, c)
	notes := map[string]string{"trace": "7"}
	c.GetEventRecorder("example.com/new").AnnotatedEventf(cm, nil, notes, "Normal", "Built", "Build", "took %d s", 3)
	old := c.GetEventRecorderFor("old") //nolint:staticcheck // Deprecated, but under test.
	old.AnnotatedEventf(cm, notes, "Warning", "Slow", "took %d s", 9)
	old.AnnotatedEventf(cm, notes, "Warning", "Slow", "took %d s", 9)

	testenv.Eventually(t, "both events are stored, and the repeat is counted", func() bool {
		var events eventsv1.EventList
		must(t, c.GetAPIReader().List(t.Context(), &events, client.InNamespace(cm.Namespace)))
		found := map[string]eventsv1.Event{}
		for _, e := range events.Items {
			if e.Regarding.UID == cm.UID && e.Annotations["trace"] == "7" {
				found[e.ReportingController] = e
			}
		}
		return found["example.com/new"].Note == "took 3 s" && found["old"].Note == "took 9 s" && found["old"].DeprecatedCount == 2
	})
	start(t, c)
}

func TestRecordersStartNothingUntilUsedNorAfterTheStop(t *testing.T) {
	config, subject := testenv.Config(t), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}}
	before := goleak.IgnoreCurrent()
	c, err := cluster.New(config)
	must(t, err)
	current, old := c.GetEventRecorder("new"), c.GetEventRecorderFor("old") //nolint:staticcheck // Deprecated, but under test.
	goleak.VerifyNone(t, before)

	start(t, c)()
	current.Eventf(subject, nil, "Normal", "Late", "Look", "late")
	old.Event(subject, "Normal", "Late", "late")
	goleak.VerifyNone(t, before)
}

func TestOwnBroadcasterCarriesEventsAndIsLeftRunning(t *testing.T) {
	own := record.NewBroadcaster()
	defer own.Shutdown()
	seen := make(chan string, 2)
	own.StartEventWatcher(func(e *corev1.Event) { seen <- e.Reason })
	c, err := cluster.New(testenv.Config(t), func(o *cluster.Options) { o.EventBroadcaster = own })
	must(t, err)
	cm := createConfigMap(t, c)
	stop := start(t, c)
	c.GetEventRecorderFor("old").Event(cm, "Normal", "Running", "") //nolint:staticcheck // Deprecated, but under test.
	stop()
	own.NewRecorder(c.GetScheme(), corev1.EventSource{}).Event(cm, "Normal", "Stopped", "")
	testenv.Eventually(t, "the broadcaster has carried both events", func() bool { return len(seen) == 2 })
}
