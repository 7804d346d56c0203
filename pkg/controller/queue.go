package controller

import (
	"cmp"
	"fmt"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/queuemetrics"
)

func (c *controller[request]) newScheduler() (*schedule.Scheduler[request], error) {
	o := schedule.Options[request]{OnCause: c.reportCause}
	if !c.options.DisableLoopDamping {
		o.FreeSteps = cmp.Or(c.options.freeSteps, schedule.DefaultFreeSteps)
	}
	o.RateLimiter, o.IgnorePriorities = c.options.RateLimiter, !ptr.Deref(c.options.UsePriorityQueue, true)
	if c.options.NewQueue == nil {
		o.Meter = queuemetrics.New(c.name)
		return schedule.New(o), nil
	}
	if o.RateLimiter == nil {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[request](schedule.DefaultBackoff.First, schedule.DefaultBackoff.Limit)
	}
	o.Custom, o.Meter = c.options.NewQueue(c.name, o.RateLimiter), queuemetrics.New("") // it has its own metrics
	if o.Custom == nil {
		return nil, fmt.Errorf("controller %q: Options.NewQueue returned nil", c.name)
	}
	return schedule.New(o), nil
}
