package docs

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func watchPods(ctx context.Context, config *rest.Config, namespace string, sync func(*corev1.Pod) error) error {
	pods, err := cache.New(config, cache.Options{
		DefaultNamespaces:    map[string]cache.Config{namespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("status.phase", "Pending"),
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- pods.Start(ctx) }()

	keys := queue.New[reconcile.Request]("pods")
	context.AfterFunc(ctx, keys.ShutDown)
	events := source.Kind(pods, &corev1.Pod{}, &handler.TypedEnqueueRequestForObject[*corev1.Pod]{})
	if err := events.Start(ctx, keys); err != nil {
		return err
	}
	if err := events.WaitForSync(ctx); err != nil {
		return err
	}

	for {
		key, shutDown := keys.Get()
		if shutDown {
			return <-stopped
		}
		var pod corev1.Pod
		err := pods.Get(ctx, key.NamespacedName, &pod)
		if err == nil {
			err = sync(&pod)
		}
		if client.IgnoreNotFound(err) != nil {
			keys.AddRateLimited(key)
		} else {
			keys.Forget(key)
		}
		keys.Done(key)
	}
}

// everyPod asks for one reconcile of each Pod when its controller starts.
type everyPod struct {
	reader client.Reader
}

func (s everyPod) Start(ctx context.Context, keys workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	var pods corev1.PodList
	if err := s.reader.List(ctx, &pods); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		keys.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pod)})
	}
	return nil
}
