package bridge_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/bridge"
	"github.com/vane/vane/internal/testing/testenv"
)

func forConfigMaps(by cache.ByObject) map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{&corev1.ConfigMap{}: by}
}

func TestOptionsLimitWhatIsCached(t *testing.T) {
	here, there := testenv.Namespace(t), testenv.Namespace(t)
	createConfigMap(t, here, "plum-here", "plum")
	createConfigMap(t, here, "teal-here", "teal")
	createConfigMap(t, there, "plum-there", "plum")
	plum := labels.SelectorFromSet(labels.Set{"color": "plum"})
	named := fields.OneTermEqualSelector("metadata.name", "teal-here")

	for name, tc := range map[string]struct {
		opts cache.Options
		want string
	}{
		"DefaultNamespaces":    {cache.Options{DefaultNamespaces: inNamespaces(here)}, "plum-here teal-here"},
		"DefaultLabelSelector": {cache.Options{DefaultLabelSelector: plum}, "plum-here plum-there"},
		"DefaultFieldSelector": {cache.Options{DefaultFieldSelector: named}, "teal-here"},
		"selectors per namespace": {
			cache.Options{DefaultNamespaces: map[string]cache.Config{here: {FieldSelector: named}, there: {LabelSelector: plum}}},
			"plum-there teal-here",
		},
		"ByObject over the default": {
			cache.Options{DefaultNamespaces: inNamespaces(here), ByObject: forConfigMaps(cache.ByObject{Namespaces: inNamespaces(there)})},
			"plum-there",
		},
		"nil namespaces take the default": {
			cache.Options{DefaultNamespaces: inNamespaces(here), ByObject: forConfigMaps(cache.ByObject{Label: plum})},
			"plum-here",
		},
		"empty namespaces mean all": {
			cache.Options{DefaultNamespaces: inNamespaces(here), ByObject: forConfigMaps(cache.ByObject{Label: plum, Namespaces: inNamespaces()})},
			"plum-here plum-there",
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The bridge goes first, since controller-runtime writes its defaults into the maps.
			wantConfigMaps(t, startCache(t, bridge.NewCache, testenv.Config(t), tc.opts), strings.Fields(tc.want))
			wantConfigMaps(t, startCache(t, cache.New, testenv.Config(t), tc.opts), strings.Fields(tc.want))
		})
	}
}

func TestControllerRuntimesTransformIsApplied(t *testing.T) {
	key := client.ObjectKeyFromObject(createConfigMap(t, testenv.Namespace(t), "a", "red"))
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		c := startCache(t, newCache, testenv.Config(t), cache.Options{DefaultTransform: cache.TransformStripManagedFields()})
		var cm corev1.ConfigMap
		if check(t, c.Get(t.Context(), key, &cm)); cm.ManagedFields != nil || cm.Data["color"] != "red" {
			t.Errorf("got %v", &cm)
		}
	})
}

func TestSyncPeriodRepeatsEvents(t *testing.T) {
	namespace := testenv.Namespace(t)
	createConfigMap(t, namespace, "a", "red")
	c := startCache(t, bridge.NewCache, testenv.Config(t), cache.Options{DefaultNamespaces: inNamespaces(namespace), SyncPeriod: new(time.Second)})
	informer, err := c.GetInformer(t.Context(), &corev1.ConfigMap{})
	check(t, err)
	var resynced atomic.Bool
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) { resynced.Store(true) }})
	check(t, err)
	testenv.Eventually(t, "an update without a change", resynced.Load)
}

func TestWatchErrorHandlerHearsOfRefusals(t *testing.T) {
	onBothCaches(t, func(t *testing.T, newCache cache.NewCacheFunc) {
		var refused atomic.Bool
		c := startCache(t, newCache, testenv.User(t, "powerless"), cache.Options{
			DefaultWatchErrorHandler: func(_ context.Context, _ *toolscache.Reflector, err error) {
				if apierrors.IsForbidden(err) {
					refused.Store(true)
				}
			},
		})
		_, err := c.GetInformer(t.Context(), &corev1.ConfigMap{}, cache.BlockUntilSynced(false))
		check(t, err)
		testenv.Eventually(t, "the handler gets Forbidden", refused.Load)
	})
}

func TestNewInformerIsRefusedByName(t *testing.T) {
	_, err := bridge.NewCache(&rest.Config{}, cache.Options{NewInformer: toolscache.NewSharedIndexInformer})
	if err == nil || !strings.Contains(err.Error(), "cache.Options.NewInformer") {
		t.Errorf("got %v", err)
	}
}
