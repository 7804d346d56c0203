package controller_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// A controller needs no cluster, and its keys may be of any comparable type.
func ExampleNewTypedUnmanaged() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	attempts := 0
	c, err := controller.NewTypedUnmanaged("zones", controller.TypedOptions[string]{
		LogConstructor: func(*string) logr.Logger { return logr.Discard() },
		Reconciler: reconcile.TypedFunc[string](func(_ context.Context, zone string) (reconcile.Result, error) {
			attempts++
			fmt.Println(zone, "attempt", attempts)
			if attempts < 3 {
				return reconcile.Result{}, errors.New("the provider is busy")
			}
			stop()
			return reconcile.Result{}, nil
		}),
	})
	if err != nil {
		panic(err)
	}
	err = c.Watch(source.TypedFunc[string](func(_ context.Context, q workqueue.TypedRateLimitingInterface[string]) error {
		q.Add("north")
		return nil
	}))
	if err != nil {
		panic(err)
	}
	fmt.Println("stopped:", c.Start(ctx))
	// Output:
	// north attempt 1
	// north attempt 2
	// north attempt 3
	// stopped: <nil>
}
