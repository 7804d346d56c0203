package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const (
	queueWorkers = 4
	queueKeys    = 10_000
	queueRounds  = 10
)

type requests = priorityqueue.PriorityQueue[reconcile.Request]

// timeQueue times a queue that stands by itself, with its metrics.
func timeQueue(namespaces int) float64 {
	q := priorityqueue.New[reconcile.Request]("bench")
	return timeKeys(q, namespaces, q.ShutDown)
}

// timeControllerQueue times the queue that a controller gives its sources. The controller's
// own worker is kept busy meanwhile, so that no reconcile is timed.
func timeControllerQueue(ctx context.Context, namespaces int) (float64, error) {
	given, busy := make(chan requests, 1), make(chan struct{})
	c, err := controller.NewUnmanaged("bench", controller.Options{
		SkipNameValidation: new(true),
		Reconciler: reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			close(busy)
			<-ctx.Done()
			return reconcile.Result{}, nil
		}),
	})
	if err != nil {
		return 0, err
	}
	err = c.Watch(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		q.Add(reconcile.Request{})
		given <- q.(requests)
		return nil
	}))
	if err != nil {
		return 0, err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- c.Start(ctx) }()
	select {
	case err := <-stopped:
		return 0, errors.Join(errors.New("the controller has stopped before its first reconcile"), err)
	case <-busy:
	}
	perKey := timeKeys(<-given, namespaces, stop)
	return perKey, <-stopped
}

// timeKeys returns the nanoseconds per key that q takes while one goroutine adds and the
// workers do nothing else. It ends their wait with shutDown.
func timeKeys(q requests, namespaces int, shutDown func()) float64 {
	keys := make([]reconcile.Request, queueKeys)
	for i := range keys {
		keys[i].Namespace, keys[i].Name = "namespace-"+strconv.Itoa(i%namespaces), "object-"+strconv.Itoa(i)
	}
	var workers, pending sync.WaitGroup
	for range queueWorkers {
		workers.Go(func() {
			for {
				key, _, shutdown := q.GetWithPriority()
				if shutdown {
					return
				}
				q.Forget(key)
				q.Done(key)
				pending.Done()
			}
		})
	}

	began := time.Now()
	for range queueRounds {
		pending.Add(len(keys))
		for _, key := range keys {
			q.Add(key)
		}
		pending.Wait()
	}
	spent := time.Since(began)
	shutDown()
	workers.Wait()
	return float64(spent) / (queueRounds * queueKeys)
}
