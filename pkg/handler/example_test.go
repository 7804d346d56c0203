package handler_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
)

// A Secret wakes the app that its label names. When the label changes, it wakes both.
func ExampleEnqueueRequestsFromMapFunc() {
	h := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, secret client.Object) []reconcile.Request {
		app := client.ObjectKey{Namespace: secret.GetNamespace(), Name: secret.GetLabels()["app"]}
		return []reconcile.Request{{NamespacedName: app}}
	})

	// In an operator, the builder's Watches gives the handler its events and its queue.
	before := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login", Labels: map[string]string{"app": "cart"}}}
	after := before.DeepCopy()
	after.Labels["app"] = "checkout"
	keys := queue.New[reconcile.Request]("")
	h.Update(context.Background(), event.UpdateEvent{ObjectOld: before, ObjectNew: after}, keys)
	for keys.Len() > 0 {
		key, _ := keys.Get()
		fmt.Println(key)
	}

	// Output:
	// shop/cart
	// shop/checkout
}
