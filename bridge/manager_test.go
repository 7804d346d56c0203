package bridge_test

import (
	"context"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vane/vane/bridge"
	"github.com/vane/vane/internal/testing/testenv"
)

func newManager(t *testing.T, namespace string, clientOptions client.Options) ctrl.Manager {
	t.Helper()
	mgr, err := ctrl.NewManager(testenv.Config(t), ctrl.Options{
		NewCache:   bridge.NewCache,
		Cache:      cache.Options{DefaultNamespaces: inNamespaces(namespace)},
		Client:     clientOptions,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	check(t, err)
	return mgr
}

// mirror keeps a Secret with the color of each ConfigMap.
func mirror(c client.Client) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		var cm corev1.ConfigMap
		if err := c.Get(ctx, req.NamespacedName, &cm); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, Name: cm.Name}}
		_, err := ctrl.CreateOrUpdate(ctx, c, secret, func() error {
			secret.Data = map[string][]byte{"color": []byte(cm.Data["color"])}
			return ctrl.SetControllerReference(&cm, secret, c.Scheme())
		})
		return ctrl.Result{}, err
	}
}

func TestControllerGetsCreatesUpdatesAndDeletes(t *testing.T) {
	namespace, direct := testenv.Namespace(t), directClient(t)
	mgr := newManager(t, namespace, client.Options{})
	check(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Complete(mirror(mgr.GetClient())))
	cm := createConfigMap(t, namespace, "a", "red")
	runUntilCleanup(t, mgr.Start)

	var secret corev1.Secret
	mirrored := func() bool {
		return direct.Get(t.Context(), client.ObjectKeyFromObject(cm), &secret) == nil && string(secret.Data["color"]) == cm.Data["color"]
	}
	testenv.Eventually(t, "the Secret is created", mirrored)
	cm.Data["color"] = "blue"
	check(t, direct.Update(t.Context(), cm))
	testenv.Eventually(t, "the Secret follows the ConfigMap", mirrored)
	check(t, direct.Delete(t.Context(), &secret))
	testenv.Eventually(t, "the Secret is restored", mirrored)
}

func TestControllerRuntimesReadYourWritesWorksOnTheBridge(t *testing.T) {
	namespace := testenv.Namespace(t)
	mgr := newManager(t, namespace, client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}})
	runUntilCleanup(t, mgr.Start)
	mgr.GetCache().WaitForCacheSync(t.Context())

	cm := createConfigMap(t, namespace, "a", "red")
	for i := range 20 {
		cm.Data["count"] = strconv.Itoa(i)
		check(t, mgr.GetClient().Update(t.Context(), cm))
		var read corev1.ConfigMap
		if check(t, mgr.GetClient().Get(t.Context(), client.ObjectKeyFromObject(cm), &read)); read.Data["count"] != cm.Data["count"] {
			t.Fatalf("read %v after writing %v", read.Data, cm.Data)
		}
	}
}
