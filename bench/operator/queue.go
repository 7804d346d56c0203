package main

import (
	"strconv"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	queueWorkers = 4
	queueKeys    = 10_000
	queueRounds  = 10
)

// timeQueue returns the nanoseconds per key that the queue of a controller, with
// its metrics, takes while one goroutine adds and the workers do nothing else.
func timeQueue() float64 {
	keys := make([]reconcile.Request, queueKeys)
	for i := range keys {
		keys[i].Namespace, keys[i].Name = "namespace-"+strconv.Itoa(i%40), "object-"+strconv.Itoa(i)
	}
	q := priorityqueue.New[reconcile.Request]("bench")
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
	q.ShutDown()
	workers.Wait()
	return float64(spent) / (queueRounds * queueKeys)
}
