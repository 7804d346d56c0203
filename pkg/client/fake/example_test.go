package fake_test

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/client/interceptor"
)

func Example() {
	ctx := context.Background()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	c := fake.NewClientBuilder().
		WithObjects(pod).
		WithInterceptorFuncs(interceptor.Funcs{
			Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
				return errors.New("the server is down")
			},
		}).
		Build()

	pod.Status.Phase = corev1.PodRunning
	fmt.Println(c.Status().Update(ctx, pod), pod.ResourceVersion)
	fmt.Println(c.Delete(ctx, pod))
	// Output:
	// <nil> 1000
	// the server is down
}
