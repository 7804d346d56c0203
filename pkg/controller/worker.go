package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/namespaces"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
)

// traceLevel is the verbosity at which each reconcile's start and end are logged.
const traceLevel = 5

var (
	errTimeout  = errors.New("reconciliation timeout")
	errTerminal = reconcile.TerminalError(nil)
)

// work reconciles keys until ctx ends or the manager drains. Keys that are still queued then are left.
func (c *controller[request]) work(ctx context.Context, fence *hooks.Fence) {
	drain := hooks.DrainFrom(ctx)
	for {
		task, ok := c.scheduler.Next()
		if !ok {
			return
		}
		if drain == nil && !c.managed {
			drain = hooks.DrainFrom(ctx) // A later Watch may have made it the leader's work.
		}
		if ctx.Err() != nil || fence.Check() != nil || !drain.Enter() {
			c.scheduler.Skip(&task)
			return
		}
		c.dispatch(ctx, &task, fence, drain)
	}
}

// dispatch deals with a task that has entered drain.
func (c *controller[request]) dispatch(ctx context.Context, task *schedule.Task[request], fence *hooks.Fence, drain *hooks.Drain) {
	defer drain.Exit()
	if task.Needless {
		c.skip(task)
	} else if s := c.shards.Load(); s != nil {
		c.processInSlot(ctx, s, task)
	} else {
		c.process(ctx, task, fence)
	}
}

// skip hands a key back to the scheduler without a reconcile. Its failures start again.
func (c *controller[request]) skip(task *schedule.Task[request]) {
	for _, o := range c.observers {
		o.Dropped(nameOf(task.Key))
	}
	c.scheduler.Queue().Forget(task.Key)
	c.scheduler.Skip(task)
}

// process reconciles a key, in its cluster if it has one.
func (c *controller[request]) process(ctx context.Context, task *schedule.Task[request], fence *hooks.Fence) {
	if c.clusters != nil {
		c.clusters.ProcessIn(ctx, task, fence)
	} else {
		c.run(ctx, task, fence, &c.children)
	}
}

// run reconciles a key, reports on that, and hands the key back to the scheduler.
func (c *controller[request]) run(parent context.Context, task *schedule.Task[request], fence *hooks.Fence, children tracking[request]) (how outcome) {
	end := schedule.End{Ended: task.Began}
	defer func() { c.scheduler.Finish(task, end) }()
	c.metrics.active.Inc()
	defer c.metrics.active.Dec()

	c.metrics.count(task.Causes)
	for _, o := range c.observers {
		o.Began(nameOf(task.Key), task.Began)
	}

	parent, span := c.startSpan(parent)
	ctx := &runContext[request]{Context: parent, controller: c, key: task.Key, causes: task.Causes, tracking: children}
	ctx.run.Fence, ctx.run.Lags, ctx.run.Worker, ctx.run.Observed = fence, task.Lags, ctx, len(c.observers) > 0
	defer ctx.dropCauses()
	trace := c.log.V(traceLevel).Enabled()
	if trace {
		log.FromContext(ctx).V(traceLevel).Info("Reconciling")
	}
	result, err := c.Reconcile(ctx, task.Key)
	writes, took := ctx.run.End(), time.Since(task.Began)
	ctx.endTracking(err == nil)
	c.metrics.seconds.Observe(took.Seconds())

	end = schedule.End{Ended: task.Began.Add(took), Writes: writes, Err: err}
	retry := backsOff(result) || ctx.run.Unanswered()
	cancelled := hooks.Cancelled(ctx, err)
	switch {
	case cancelled:
		how = requeued // Whoever works on these keys next begins with all of them.
		log.FromContext(ctx).Info("Reconcile cancelled", "returned", err.Error())
	case err != nil:
		how, end.BackingOff = failed, c.failed(ctx, result, task.Priority, err)
	default:
		how = c.succeeded(task.Key, result, task.Priority, retry)
	}
	c.metrics.outcomes[how].Inc()
	if span.IsRecording() || len(c.observers) > 0 {
		report := schedule.Report{
			Key: nameOf(task.Key), ID: ctx.run.DrawnID(), Causes: task.Causes, Began: task.Began, Wait: task.Wait(), Took: took, Writes: writes,
			Err: err, Retried: end.BackingOff,
		}
		if cancelled {
			report.Err, report.Cancelled = nil, true
		} else if err == nil {
			report.RequeueAfter, report.Retried = max(0, result.RequeueAfter), retry
		}
		c.report(span, report)
	}
	if trace && err == nil {
		log.FromContext(ctx).V(traceLevel).Info("Reconcile successful", "took", took, "requeueAfter", result.RequeueAfter)
	}
	return how
}

// succeeded ends a run without an error. With retry, the key runs again after its back-off, or
// after its RequeueAfter if that is sooner.
func (c *controller[request]) succeeded(key request, result reconcile.Result, priority int, retry bool) outcome {
	if retry {
		c.requeue(key, queue.AddOpts{RateLimited: true, Priority: result.Priority}, priority)
	} else {
		c.scheduler.Queue().Forget(key)
	}
	switch {
	case result.RequeueAfter > 0:
		c.requeue(key, queue.AddOpts{After: result.RequeueAfter, Priority: result.Priority}, priority)
		return requeuedAfter
	case retry:
		return requeued
	}
	return succeeded
}

// failed reports whether the key will be retried.
func (c *controller[request]) failed(ctx *runContext[request], result reconcile.Result, priority int, err error) bool {
	c.metrics.errors.Inc()
	if result.RequeueAfter > 0 || backsOff(result) {
		log.FromContext(ctx).Info("Warning: the reconciler returned an error and also asked for a requeue. Only the error counts")
	}
	log.FromContext(ctx).Error(err, "Reconciler error")

	if errors.Is(err, errTerminal) || leftTheCache(ctx, ctx.key, err) {
		c.metrics.terminal.Inc()
		c.scheduler.Queue().Forget(ctx.key)
		return false
	}
	c.requeue(ctx.key, queue.AddOpts{RateLimited: true, Priority: result.Priority}, priority)
	return true
}

// leftTheCache reports whether err says that the key's own namespace is outside the cache's
// NamespaceSelector. No retry can work, and events wake the key if the namespace joins.
func leftTheCache[request comparable](ctx context.Context, key request, err error) bool {
	cluster, _ := hooks.MemberFrom(ctx)
	return namespaces.IsUnselected(err, cluster, nameOf(key).Namespace)
}

// backsOff reports whether result asks for a run after the key's back-off. A time that has passed
// does: the reconciler may compute it again on each run, and a run at once would be a hot loop.
func backsOff(result reconcile.Result) bool {
	return result.RequeueAfter < 0 || result.RequeueAfter == 0 && result.Requeue //nolint:staticcheck // Deprecated, but still honoured.
}

// requeue adds key again, at the priority that it had unless o names another.
func (c *controller[request]) requeue(key request, o queue.AddOpts, had int) {
	o.Priority = cmp.Or(o.Priority, &had)
	c.scheduler.Add(key, schedule.Cause{}, o)
}

func (c *controller[request]) Reconcile(ctx context.Context, key request) (result reconcile.Result, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = c.panicked(ctx, value)
		}
	}()
	if c.options.ReconciliationTimeout == 0 {
		return c.options.Reconciler.Reconcile(ctx, key)
	}
	limited, cancel := context.WithTimeoutCause(ctx, c.options.ReconciliationTimeout, errTimeout)
	defer cancel()
	result, err = c.options.Reconciler.Reconcile(limited, key)
	if errors.Is(context.Cause(limited), errTimeout) {
		c.metrics.timeouts.Inc()
	}
	return result, err
}

// panicked reports a panic, and turns it into an error if the options say so.
func (c *controller[request]) panicked(ctx context.Context, value any) error {
	c.metrics.panics.Inc()
	// Kubernetes' own handler logs the stack, and a program may have added a crash reporter.
	ctx = log.IntoContext(ctx, log.FromContext(ctx))
	for _, handle := range utilruntime.PanicHandlers {
		handle(ctx, value)
	}
	if !ptr.Deref(c.options.RecoverPanic, true) {
		panic(value)
	}
	return fmt.Errorf("panic: %v [recovered]", value)
}
