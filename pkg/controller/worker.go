package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/informer"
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

// work reconciles keys until ctx ends. Keys that are still queued then are left.
func (c *controller[request]) work(ctx context.Context, fence *hooks.Fence) {
	for {
		key, priority, shutdown := c.queue.GetWithPriority()
		if shutdown {
			return
		}
		if ctx.Err() != nil || fence.Check() != nil {
			c.queue.Done(key)
			return
		}
		if !c.unvetted.begin(c.ledger, key) {
			c.skip(key)
		} else if s := c.shards.Load(); s != nil {
			c.shardedTurn(ctx, s, key, priority)
		} else {
			c.turn(ctx, key, priority, fence)
		}
	}
}

// skip hands a key back to the queue without a run.
func (c *controller[request]) skip(key request) {
	for _, o := range c.observers {
		o.Dropped(nameOf(key))
	}
	// The pacer may be waiting for this run to forget the key.
	now := time.Now()
	c.pacer.Begin(key, now)
	c.pacer.Finish(key, schedule.Outcome{Began: now, Ended: now})
	c.queue.Forget(key)
	c.queue.Done(key)
}

func (c *controller[request]) turn(parent context.Context, key request, priority int, fence *hooks.Fence) {
	defer c.queue.Done(key)
	c.metrics.active.Inc()
	defer c.metrics.active.Dec()

	began := time.Now()
	causes, wait, overtaken := c.ledger.Take(key, began)
	defer c.ledger.Done()
	if !overtaken.IsZero() && c.keepsTimers() {
		c.addLater(key, queue.AddOpts{After: overtaken.Sub(began)}, nil)
	}
	c.metrics.count(causes)
	for _, o := range c.observers {
		o.Began(nameOf(key), began)
	}

	parent, span := c.startSpan(parent)
	ctx := &runContext[request]{Context: parent, key: key, causes: causes, newLogger: c.options.LogConstructor}
	ctx.record.Fence = fence
	defer ctx.dropCauses()
	trace := c.log.V(traceLevel).Enabled()
	if trace {
		log.FromContext(ctx).V(traceLevel).Info("Reconciling")
	}
	c.pacer.Begin(key, began)
	result, err := c.Reconcile(ctx, key)
	writes, took := ctx.record.End(), time.Since(began)
	c.metrics.seconds.Observe(took.Seconds())

	backingOff := false
	if err != nil {
		backingOff = c.failed(ctx, result, priority, err)
	} else {
		c.succeeded(key, result, priority)
	}
	c.unvetted.finish(c.ledger, key, err, len(writes) > 0)
	if span.IsRecording() || len(c.observers) > 0 {
		report := schedule.Report{
			Key: nameOf(key), ID: ctx.record.DrawnID(), Causes: causes, Began: began, Wait: wait, Took: took, Writes: writes,
			Err: err, Retried: backingOff,
		}
		if err == nil {
			report.RequeueAfter, report.Retried = max(0, result.RequeueAfter), result.RequeueAfter <= 0 && wantsRequeue(result)
		}
		c.report(span, report)
	}
	c.pacer.Finish(key, schedule.Outcome{Began: began, Ended: began.Add(took), Writes: writes, BackingOff: backingOff})
	if trace && err == nil {
		log.FromContext(ctx).V(traceLevel).Info("Reconcile successful", "took", took, "requeueAfter", result.RequeueAfter)
	}
}

func (c *controller[request]) succeeded(key request, result reconcile.Result, priority int) {
	switch {
	case result.RequeueAfter > 0:
		c.metrics.requeuedAfter.Inc()
		c.queue.Forget(key)
		c.requeue(key, queue.AddOpts{After: result.RequeueAfter, Priority: result.Priority}, priority)
	case wantsRequeue(result):
		c.metrics.requeued.Inc()
		c.requeue(key, queue.AddOpts{RateLimited: true, Priority: result.Priority}, priority)
	default:
		c.metrics.succeeded.Inc()
		c.queue.Forget(key)
	}
}

// failed reports whether the key will be retried.
func (c *controller[request]) failed(ctx *runContext[request], result reconcile.Result, priority int, err error) bool {
	c.metrics.failed.Inc()
	c.metrics.errors.Inc()
	if result.RequeueAfter > 0 || wantsRequeue(result) {
		log.FromContext(ctx).Info("Warning: the reconciler returned an error and also asked for a requeue. Only the error counts")
	}
	log.FromContext(ctx).Error(err, "Reconciler error")

	if errors.Is(err, errTerminal) || leftTheCache(ctx.key, err) {
		c.metrics.terminal.Inc()
		c.queue.Forget(ctx.key)
		return false
	}
	c.requeue(ctx.key, queue.AddOpts{RateLimited: true, Priority: result.Priority}, priority)
	return true
}

// leftTheCache reports whether err says that the key's own namespace is outside the cache's
// NamespaceSelector. No retry can work, and events wake the key if the namespace joins.
func leftTheCache[request comparable](key request, err error) bool {
	req, ok := any(key).(reconcile.Request)
	return ok && informer.IsUnselected(err, req.Namespace)
}

func wantsRequeue(result reconcile.Result) bool {
	return result.Requeue //nolint:staticcheck // Deprecated, but still honoured.
}

// requeue adds key again, at the priority that it had unless o names another.
func (c *controller[request]) requeue(key request, o queue.AddOpts, had int) {
	o.Priority = cmp.Or(o.Priority, &had)
	c.addLater(key, o, nil)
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
	log.FromContext(ctx).Error(nil, "Observed a panic", "panic", fmt.Sprint(value), "stacktrace", string(debug.Stack()))
	if !ptr.Deref(c.options.RecoverPanic, true) {
		panic(value)
	}
	return fmt.Errorf("panic: %v [recovered]", value)
}
