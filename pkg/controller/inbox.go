package controller

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/change"
	"github.com/vane/vane/internal/pace"
	"github.com/vane/vane/internal/run"
	"github.com/vane/vane/pkg/queue"
)

// inbox is a controller's queue as sources and handlers see it. What they add for
// now goes through the pacer, with its cause. Delays of their own choosing stand.
type inbox[request comparable] struct {
	queue.Queue[request]
	controller *controller[request]
	watch      *run.Watch
	cause      run.Cause
}

var _ run.Inbox[int] = (*inbox[int])(nil)

func (in *inbox[request]) Add(key request) { in.wake(key, in.cause, nil) }

func (in *inbox[request]) wake(key request, cause run.Cause, priority *int) {
	cause.Trigger, cause.Watch, cause.At = run.TriggerOf(cause.Change), in.watch, time.Now()
	in.controller.pacer.Wake(key, cause, priority)
}

func (in *inbox[request]) AddAfter(key request, delay time.Duration) {
	in.AddWithOpts(queue.AddOpts{After: delay}, key)
}

func (in *inbox[request]) AddRateLimited(key request) {
	in.AddWithOpts(queue.AddOpts{RateLimited: true}, key)
}

func (in *inbox[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	if o.After > 0 || o.RateLimited {
		for _, key := range keys {
			in.controller.addLater(key, o, in.watch)
		}
		return
	}
	var priority *int
	if o.Priority != nil {
		priority = new(*o.Priority) // the pacer may keep it
	}
	for _, key := range keys {
		in.wake(key, in.cause, priority)
	}
}

var lowPriority = new(queue.LowPriority)

func (in *inbox[request]) Wake(key request, cause run.Cause) {
	var priority *int
	if cause.Unchanged() {
		priority = lowPriority
	}
	in.wake(key, cause, priority)
}

func (in *inbox[request]) Because(cause run.Cause) workqueue.TypedRateLimitingInterface[request] {
	return &inbox[request]{Queue: in.Queue, controller: in.controller, watch: in.watch, cause: cause}
}

func (in *inbox[request]) Filtered(e change.Event, predicate int) {
	for _, o := range in.controller.observers {
		o.Filtered(in.watch, e.Undecoded(), predicate)
	}
}

func (in *inbox[request]) Scope(ctx context.Context) context.Context {
	if ctx.Done() == in.controller.sourcesCtx.Done() {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(in.controller.sourcesCtx, cancel)
	context.AfterFunc(ctx, func() { unlink() })
	return ctx
}

func (in *inbox[request]) Go(work func()) { in.controller.spawn(work) }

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

func (c *controller[request]) newPacer() *pace.Pacer[request] {
	config := pace.Config[request]{Note: c.note, Add: c.admit, OnEcho: c.metrics.echoes.Inc}
	if !c.options.DisableLoopDamping {
		config.OnLoop = c.reportLoop
	}
	return pace.New(config)
}

func (c *controller[request]) admit(key request, priority *int, delay time.Duration) {
	if delay > 0 {
		c.metrics.damped.Inc()
		for _, o := range c.observers {
			o.Slowed(nameOf(key), delay)
		}
	} else if priority == nil {
		c.queue.Add(key)
		return
	}
	c.queue.AddWithOpts(queue.AddOpts{After: delay, Priority: priority}, key)
}

func (c *controller[request]) reportLoop(key request, loop run.Loop) {
	c.metrics.hotLoops.Inc()
	for _, o := range c.observers {
		o.Looping(nameOf(key), loop)
	}
	message := "Warning: hot loop. Each reconcile rewrites the same fields and so wakes the next; slowing it down. " +
		"Write only when something has changed, or set DisableLoopDamping if this is intended"
	details := []any{"rewrittenKind", loop.Kind.Kind, "rewrittenObject", loop.Object.String(), "fields", loop.Paths}
	if loop.Contested {
		message = "Warning: hot loop. This controller and another writer keep undoing each other's changes; slowing it down. " +
			"Let only one of them own these fields"
	}
	if loop.Rival != "" {
		details = append(details, "otherFieldManager", loop.Rival)
	}
	c.options.LogConstructor(&key).Info(message, details...)
}
