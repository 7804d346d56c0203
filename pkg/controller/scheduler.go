package controller

import (
	"cmp"
	"fmt"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/queuemetrics"
)

func (c *controller[request]) newScheduler(observed bool) (*schedule.Scheduler[request], error) {
	limiter := c.options.RateLimiter
	o := schedule.Options[request]{
		Queue:     keyqueue.Options[request]{RateLimiter: limiter, IgnorePriorities: !ptr.Deref(c.options.UsePriorityQueue, true)},
		DampLoops: !c.options.DisableLoopDamping, OnCause: c.reportCause, OnlyExceptions: !observed,
	}
	if o.Queue.TenantOf = tenantOf[request](); c.clusters != nil {
		o.Queue.TenantOf = c.clusters.Tenants()
	}
	if c.options.NewQueue == nil {
		o.Queue.Meter = queuemetrics.New(c.name)
		return schedule.New(o), nil
	}
	if limiter == nil {
		limiter = workqueue.NewTypedItemExponentialFailureRateLimiter[request](keyqueue.DefaultBackoff.First, keyqueue.DefaultBackoff.Limit)
	}
	o.Custom, o.Queue.Meter = c.options.NewQueue(c.name, limiter), queuemetrics.New("") // it has its own metrics
	if o.Custom == nil {
		return nil, fmt.Errorf("controller %q: Options.NewQueue returned nil", c.name)
	}
	return schedule.New(o), nil
}

// reportCause counts and passes on what the scheduler has made of a cause.
func (c *controller[request]) reportCause(key request, cause schedule.Cause, d schedule.Decision) {
	switch {
	case d.LeftToRetry:
		c.metrics.echoes.Inc()
	case d.Slowed:
		c.metrics.damped.Inc()
	case d.Delay > 0:
		c.metrics.checked.Inc()
	}
	for _, o := range c.observers {
		cause.Change = cause.Change.Undecoded()
		o.Woke(nameOf(key), cause)
		if d.Slowed {
			o.Slowed(nameOf(key), d.Delay)
		}
		if d.Loop != nil {
			o.Looping(nameOf(key), *d.Loop)
		}
	}
	if d.Loop != nil && !d.Loop.Suspected {
		c.warnOfLoop(key, d.Loop)
	}
}

func (c *controller[request]) warnOfLoop(key request, loop *schedule.Loop) {
	c.metrics.hotLoops.Inc()
	message := "Warning: hot loop. Each reconcile writes something that wakes the next; slowing it down. " +
		"Write only when something has changed, or set DisableLoopDamping if this is intended"
	details := []any{"rewrittenKind", loop.Kind.Kind, "rewrittenObject", loop.Object.String()}
	if loop.Object.Cluster != "" || nameOf(key).Cluster != "" {
		details = append(details, "rewrittenCluster", cmp.Or(loop.Object.Cluster, "the manager's"))
	}
	if len(loop.Paths) > 0 {
		details = append(details, "fields", loop.Paths)
	}
	if loop.Contested {
		message = "Warning: hot loop. This controller and another writer keep undoing each other's changes; slowing it down. " +
			"Let only one of them own these fields"
	}
	if loop.Rival != "" {
		details = append(details, "otherFieldManager", loop.Rival)
	}
	c.options.LogConstructor(&key).Info(message, details...)
}

func (c *controller[request]) report(span trace.Span, r schedule.Report) {
	if span.IsRecording() {
		c.endSpan(span, r)
	}
	for _, o := range c.observers {
		o.Finished(r)
	}
}
