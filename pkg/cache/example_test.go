package cache_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startCache runs a cache and its client against an empty local cluster. In an operator,
// the manager makes and starts both.
func startCache(opts cache.Options) (_ cache.Cache, _ client.Client, stop func()) {
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	objects, err := cache.New(config, opts)
	check(err)
	c, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: objects}})
	check(err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- objects.Start(ctx) }()
	objects.WaitForCacheSync(ctx)
	return objects, c, func() {
		cancel()
		check(<-stopped)
	}
}

// An index finds objects by any field, and shows the client's writes at once.
func Example() {
	ctx := context.Background()
	objects, c, stop := startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{"default": {}}})
	defer stop()
	check(objects.IndexField(ctx, &corev1.ConfigMap{}, "team", func(obj client.Object) []string {
		return []string{obj.(*corev1.ConfigMap).Data["team"]}
	}))

	for name, team := range map[string]string{"cart": "shop", "checkout": "shop", "pager": "ops"} {
		check(c.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Data:       map[string]string{"team": team},
		}))
	}
	var list corev1.ConfigMapList
	check(c.List(ctx, &list, client.MatchingFields{"team": "shop"}))
	for _, item := range list.Items {
		fmt.Println(item.Name)
	}

	// Output:
	// cart
	// checkout
}

// A label on a namespace brings its objects into the cache.
func Example_namespaceSelector() {
	ctx := context.Background()
	managed := labels.Set{"example.com/managed": "true"}
	objects, c, stop := startCache(cache.Options{NamespaceSelector: managed.AsSelector()})
	defer stop()

	informer, err := objects.GetInformer(ctx, &corev1.ConfigMap{})
	check(err)
	added := make(chan string)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { added <- obj.(*corev1.ConfigMap).Name },
	})
	check(err)

	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	cart := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cart"}}
	check(c.Create(ctx, shop))
	check(c.Create(ctx, cart))
	err = c.Get(ctx, client.ObjectKeyFromObject(cart), cart)
	fmt.Println("outside: failed", err != nil, "and NotFound", apierrors.IsNotFound(err))

	shop.Labels = managed
	check(c.Update(ctx, shop))
	fmt.Println("added", <-added)
	fmt.Println("inside: error", c.Get(ctx, client.ObjectKeyFromObject(cart), cart))

	// Output:
	// outside: failed true and NotFound false
	// added cart
	// inside: error <nil>
}
