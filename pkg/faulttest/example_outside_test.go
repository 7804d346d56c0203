package faulttest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/faulttest"
	"github.com/vane/vane/pkg/reconcile"
)

// Cloud is what the operator knows of the outside system. Its code doesn't import faulttest.
type Cloud interface {
	EnsureBucket(ctx context.Context, name string) error
	DeleteBucket(ctx context.Context, name string) error
}

var ErrNoBucket = errors.New("no such bucket")

// bucketKeeper keeps a bucket for each ConfigMap.
type bucketKeeper struct {
	client.Client
	cloud Cloud
}

func (k bucketKeeper) Reconcile(ctx context.Context, claim *corev1.ConfigMap) (ctrl.Result, error) {
	const finalizer = "example.com/bucket"
	switch {
	case claim.Labels["bucket"] == "":
		return ctrl.Result{}, nil
	case claim.DeletionTimestamp != nil:
		if err := k.cloud.DeleteBucket(ctx, claim.Name); err != nil && !errors.Is(err, ErrNoBucket) {
			return ctrl.Result{}, err
		}
		controllerutil.RemoveFinalizer(claim, finalizer)
		return ctrl.Result{}, k.Update(ctx, claim)
	case controllerutil.AddFinalizer(claim, finalizer):
		if err := k.Update(ctx, claim); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, k.cloud.EnsureBucket(ctx, claim.Name)
}

// fakeCloud is the test's Cloud. Each of its calls is a place for a fault, and a bucket that is left over fails the run.
type fakeCloud struct{ faulttest.Outside }

func (c fakeCloud) EnsureBucket(_ context.Context, name string) error {
	return c.Call("ensure bucket", func(buckets map[string]string) error {
		buckets[name] = "ready"
		return nil
	})
}

func (c fakeCloud) DeleteBucket(_ context.Context, name string) error {
	return c.Call("delete bucket", func(buckets map[string]string) error {
		if buckets[name] == "" {
			return ErrNoBucket
		}
		delete(buckets, name)
		return nil
	})
}

func testBuckets(t *testing.T) {
	claim := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: ctrl.ObjectMeta{Name: "photos", Labels: map[string]string{"bucket": "true"}}}
	}
	faulttest.Run(t, faulttest.Scenario{
		Setup: func(mgr ctrl.Manager) error {
			keeper := bucketKeeper{mgr.GetClient(), fakeCloud{faulttest.OutsideOf(mgr)}}
			return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(keeper.Client, keeper))
		},
		Steps: []faulttest.Step{
			{Name: "claim a bucket", Do: func(ctx context.Context, c faulttest.Cluster) error { return c.Create(ctx, claim()) }},
			{Name: "give it up", Do: func(ctx context.Context, c faulttest.Cluster) error { return c.Delete(ctx, claim()) }},
		},
	})
}

// In your package, name the function testBuckets TestBuckets. The same fake also serves
// tests without faults, as here.
func ExampleOutsideOf() {
	ctx, cloud := context.Background(), fakeCloud{faulttest.OutsideOf(nil)}
	fmt.Println(cloud.EnsureBucket(ctx, "photos"))
	fmt.Println(cloud.DeleteBucket(ctx, "photos"))
	fmt.Println(cloud.DeleteBucket(ctx, "photos"))
	// Output:
	// <nil>
	// <nil>
	// no such bucket
}
