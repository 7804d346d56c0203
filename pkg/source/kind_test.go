package source_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type requests = workqueue.TypedRateLimitingInterface[reconcile.Request]

// drain returns the names of the keys that are ready.
func drain(q requests) (names []string) {
	for q.Len() > 0 {
		key, _ := q.Get()
		q.Done(key)
		names = append(names, key.Name)
	}
	return names
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSourcesWorkByHandOnClientGosQueue(t *testing.T) {
	for name, start := range map[string]func(*testing.T, string, requests){"Kind": startKind, "client-go's informer": startInformer} {
		t.Run(name, func(t *testing.T) {
			ctx, namespace := t.Context(), testenv.Namespace(t)
			secrets := kubernetes.NewForConfigOrDie(testenv.Config(t)).CoreV1().Secrets(namespace)
			secret, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}, metav1.CreateOptions{})
			check(t, err)
			q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			defer q.ShutDown()
			expect := func(what string) {
				testenv.Eventually(t, what, func() bool { return slices.Equal(drain(q), []string{"s"}) })
			}

			start(t, namespace, q)
			expect("the initial list")
			secret.Labels = map[string]string{"a": "b"}
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			check(t, err)
			expect("the update")
			check(t, secrets.Delete(ctx, "s", metav1.DeleteOptions{}))
			expect("the delete")
		})
	}
}

func startKind(t *testing.T, namespace string, q requests) {
	c, err := cache.New(testenv.Config(t), cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}})
	check(t, err)
	src := source.Kind(c, &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})
	check(t, src.Start(t.Context(), q))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := c.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})
	check(t, src.WaitForSync(t.Context()))
	if q.Len() != 1 {
		t.Errorf("WaitForSync returned with %d keys queued, want 1", q.Len())
	}
}

func startInformer(t *testing.T, namespace string, q requests) {
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(testenv.Config(t)), 0, informers.WithNamespace(namespace))
	src := &source.Informer{Informer: factory.Core().V1().Secrets().Informer(), Handler: &handler.EnqueueRequestForObject{}}
	check(t, src.Start(t.Context(), q))
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
}

func TestMistakesAreNamed(t *testing.T) {
	h, events := &handler.EnqueueRequestForObject{}, make(chan nameEvent)
	someCache := struct{ cache.Cache }{}
	for want, src := range map[string]source.Source{
		"needs a cache":      source.Kind[client.Object](nil, &corev1.Pod{}, h),
		"needs an object":    source.Kind[client.Object](someCache, nil, h),
		"needs a handler":    source.Kind(someCache, &corev1.Pod{}, nil),
		"nil as predicate 1": source.Kind[client.Object](someCache, &corev1.Pod{}, h, nil),
		"needs an Informer":  &source.Informer{Handler: h},
		"needs a channel":    source.Channel(nil, byName),
		"negative buffer":    source.Channel(events, byName, source.WithBufferSize[string, reconcile.Request](-1)),
	} {
		if err := src.Start(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	err := source.Kind[client.Object](someCache, &corev1.Pod{}, h).WaitForSync(context.Background())
	if err == nil || !strings.Contains(err.Error(), "before its Start") {
		t.Errorf("got %v from a source that was never started", err)
	}
}
