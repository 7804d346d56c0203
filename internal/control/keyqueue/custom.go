package keyqueue

import "k8s.io/client-go/util/workqueue"

// Interface has the methods of package queue's Queue.
type Interface[K comparable] interface {
	workqueue.TypedRateLimitingInterface[K]
	AddWithOpts(o AddOpts, keys ...K)
	GetWithPriority() (key K, priority int, shutdown bool)
}

// WithPriorities returns q itself if it has priorities, and otherwise q with the methods for them.
func WithPriorities[K comparable](q workqueue.TypedRateLimitingInterface[K]) Interface[K] {
	if prioritized, ok := q.(Interface[K]); ok {
		return prioritized
	}
	return plainQueue[K]{q}
}

// plainQueue ignores priorities.
type plainQueue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
}

func (q plainQueue[K]) AddWithOpts(o AddOpts, keys ...K) {
	for _, key := range keys {
		AddPlainly(q.TypedRateLimitingInterface, o, key)
	}
}

// AddPlainly adds key by the methods of client-go's queue, which know no priority.
func AddPlainly[K comparable](q workqueue.TypedRateLimitingInterface[K], o AddOpts, key K) {
	if o.RateLimited {
		q.AddRateLimited(key)
	}
	if o.After > 0 {
		q.AddAfter(key, o.After)
	} else if !o.RateLimited {
		q.Add(key)
	}
}

func (q plainQueue[K]) GetWithPriority() (key K, priority int, shutdown bool) {
	key, shutdown = q.Get()
	return key, 0, shutdown
}
