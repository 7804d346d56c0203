package client_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Creating, patching, listing and deleting, on a local cluster.
func Example() {
	ctx := context.Background()
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	c, err := client.New(config, client.Options{})
	check(err)

	cart := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "cart"}}
	check(c.Create(ctx, cart))
	patch := client.MergeFrom(cart.DeepCopy())
	cart.Labels = map[string]string{"app": "shop"}
	check(c.Patch(ctx, cart, patch))

	var list corev1.ConfigMapList
	check(c.List(ctx, &list, client.InNamespace("default"), client.MatchingLabels{"app": "shop"}))
	fmt.Println("found", list.Items[0].Name)

	check(c.Delete(ctx, cart))
	fmt.Println(c.Get(ctx, client.ObjectKeyFromObject(cart), cart))

	// Output:
	// found cart
	// configmaps "cart" not found
}
