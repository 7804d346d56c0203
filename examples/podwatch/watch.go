package main

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/queue"
)

const (
	workers    = 2
	maxRetries = 15 // the delay doubles each time, so this takes minutes
)

type watcher struct {
	cache cache.Cache
	queue queue.Queue[client.ObjectKey]
	out   *log.Logger
}

// watchPods reports the Pods of a namespace, or of all, until ctx ends.
func watchPods(ctx context.Context, config *rest.Config, namespace string, out *log.Logger) error {
	objects, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}})
	if err != nil {
		return err
	}
	w := &watcher{cache: objects, queue: queue.New[client.ObjectKey]("pods"), out: out}

	group, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, w.queue.ShutDown)
	group.Go(func() error { return objects.Start(running) })
	group.Go(func() error {
		if err := w.subscribe(running); err != nil {
			return err
		}
		for range workers {
			group.Go(func() error { w.work(running); return nil })
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// subscribe feeds the queue, and returns once it holds every existing Pod.
func (w *watcher) subscribe(ctx context.Context) error {
	if !w.cache.WaitForCacheSync(ctx) { // for the cache to start
		return ctx.Err()
	}
	// This waits for the first list, and fails at once if Pods are forbidden.
	informer, err := w.cache.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { w.enqueue("add", pod) },
		UpdateFunc: func(_, pod any) { w.enqueue("update", pod) },
		DeleteFunc: func(pod any) { w.enqueue("delete", pod) },
	})
	if err != nil {
		return err
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return ctx.Err()
	}
	w.out.Print("synced")
	return nil
}

// enqueue queues only the key: by the time a worker is free, the Pod may have
// changed again, and several events have become one piece of work.
func (w *watcher) enqueue(event string, pod any) {
	// A delete that was missed arrives wrapped; this unwraps it.
	name, err := toolscache.DeletionHandlingObjectToName(pod)
	if err != nil {
		w.out.Printf("%s: %v", event, err)
		return
	}
	w.out.Printf("%s %s", event, name)
	w.queue.Add(name.AsNamespacedName())
}

// work takes keys until the queue shuts down. No two workers get the same key at once.
func (w *watcher) work(ctx context.Context) {
	for {
		key, shutDown := w.queue.Get()
		if shutDown {
			return
		}
		switch err := w.report(ctx, key); {
		case err == nil || ctx.Err() != nil:
			w.queue.Forget(key)
		case w.queue.NumRequeues(key) < maxRetries:
			w.out.Printf("%s: %v; retry %d", key, err, w.queue.NumRequeues(key)+1)
			w.queue.AddRateLimited(key)
		default:
			w.out.Printf("%s: %v; giving up until it changes", key, err)
			w.queue.Forget(key)
		}
		w.queue.Done(key)
	}
}

// report looks a Pod and its Node up in the cache, and says where it runs.
func (w *watcher) report(ctx context.Context, key client.ObjectKey) error {
	var pod corev1.Pod
	switch err := w.cache.Get(ctx, key, &pod); {
	case apierrors.IsNotFound(err):
		w.out.Printf("%s is gone", key)
		return nil
	case err != nil:
		return err
	case pod.Spec.NodeName == "":
		w.out.Printf("%s is waiting for a node", key)
		return nil
	}
	// The first read of a kind starts caching it.
	var node corev1.Node
	if err := w.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
		return fmt.Errorf("looking up its node: %w", err)
	}
	place := node.Name
	if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" {
		place += " in " + zone
	}
	w.out.Printf("%s is %s on %s", key, pod.Status.Phase, place)
	return nil
}
