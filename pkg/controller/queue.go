package controller

import (
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/pkg/queue"
)

func (c *controller[request]) newQueue() queue.Queue[request] {
	if c.options.NewQueue != nil {
		custom := c.options.NewQueue(c.name, c.options.RateLimiter)
		if prioritized, ok := custom.(queue.Queue[request]); ok || custom == nil {
			return prioritized
		}
		return unranked[request]{custom}
	}
	q := queue.New(c.name, func(o *queue.Opts[request]) { o.RateLimiter = c.options.RateLimiter })
	if !ptr.Deref(c.options.UsePriorityQueue, true) {
		return unranked[request]{q}
	}
	return q
}

// keepsTimers reports whether a key's timer must be set again after an earlier run. The queue
// has one entry for each key, but without priorities it stands in for client-go's, which has two.
func (c *controller[request]) keepsTimers() bool {
	return c.options.NewQueue == nil && !ptr.Deref(c.options.UsePriorityQueue, true)
}

// unranked is a queue that has no priorities, or isn't to use them.
type unranked[request comparable] struct {
	workqueue.TypedRateLimitingInterface[request]
}

func (q unranked[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	for _, key := range keys {
		if o.RateLimited {
			q.AddRateLimited(key)
		}
		if o.After > 0 {
			q.AddAfter(key, o.After)
		} else if !o.RateLimited {
			q.Add(key)
		}
	}
}

func (q unranked[request]) GetWithPriority() (key request, priority int, shutdown bool) {
	key, shutdown = q.Get()
	return key, 0, shutdown
}
