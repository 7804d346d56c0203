package controller

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/queue"
)

// inbox is a controller's queue as sources and handlers see it. What they add for
// now goes through the pacer, with its cause. Delays of their own choosing stand.
type inbox[request comparable] struct {
	queue.Queue[request]
	controller *controller[request]
	watch      *schedule.Source
	cause      schedule.Cause
}

var _ schedule.Inbox[int] = (*inbox[int])(nil)

func (in *inbox[request]) Add(key request) { in.wake(key, in.cause, queue.AddOpts{}) }

func (in *inbox[request]) wake(key request, cause schedule.Cause, o queue.AddOpts) {
	cause.Source = in.watch
	in.controller.scheduler.Add(key, cause, o)
}

func (in *inbox[request]) AddAfter(key request, delay time.Duration) {
	in.AddWithOpts(queue.AddOpts{After: delay}, key)
}

func (in *inbox[request]) AddRateLimited(key request) {
	in.AddWithOpts(queue.AddOpts{RateLimited: true}, key)
}

func (in *inbox[request]) AddWithOpts(o queue.AddOpts, keys ...request) {
	for _, key := range keys {
		in.wake(key, in.cause, o)
	}
}

func (in *inbox[request]) Wake(key request, cause schedule.Cause) {
	in.wake(key, cause, queue.AddOpts{Priority: schedule.PriorityOf(cause.Change)})
}

func (in *inbox[request]) Because(cause schedule.Cause) workqueue.TypedRateLimitingInterface[request] {
	return &inbox[request]{Queue: in.Queue, controller: in.controller, watch: in.watch, cause: cause}
}

func (in *inbox[request]) Filtered(e change.Event, predicate int) {
	for _, o := range in.controller.observers {
		o.Filtered(in.watch, e.Undecoded(), predicate)
	}
}

func (in *inbox[request]) Scope(ctx context.Context) context.Context {
	ctx = in.controller.replays.Into(ctx)
	if ctx.Done() == in.controller.sourcesCtx.Done() {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(in.controller.sourcesCtx, cancel)
	context.AfterFunc(ctx, func() { unlink() })
	return ctx
}

func (in *inbox[request]) Go(work func()) { in.controller.spawn(work) }
