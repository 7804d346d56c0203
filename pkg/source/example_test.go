package source_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// A channel brings in events from outside the cluster. A controller would start the
// source itself, once it is given to the builder's WatchesRawSource.
func ExampleChannel() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	q := queue.New[reconcile.Request]("example")
	defer q.ShutDown()

	events := make(chan event.GenericEvent)
	if err := source.Channel(events, &handler.EnqueueRequestForObject{}).Start(ctx, q); err != nil {
		panic(err)
	}
	events <- event.GenericEvent{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "token"}}}

	key, _ := q.Get()
	fmt.Println(key)
	// Output: shop/token
}
