package controller

import (
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/queue"
)

func (c *controller[request]) newPacer() *schedule.Pacer[request] {
	config := schedule.Config[request]{Note: c.note, Add: c.admit, OnEcho: c.metrics.echoes.Inc}
	if !c.options.DisableLoopDamping {
		config.OnLoop = c.reportLoop
	}
	return schedule.New(config)
}

func (c *controller[request]) admit(key request, priority *int, delay schedule.Delay) {
	switch {
	case delay.Time > 0 && delay.Loop:
		c.metrics.damped.Inc()
		for _, o := range c.observers {
			o.Slowed(nameOf(key), delay.Time)
		}
	case delay.Time > 0:
		c.metrics.checked.Inc()
	case priority == nil:
		c.queue.Add(key)
		return
	}
	c.queue.AddWithOpts(queue.AddOpts{After: delay.Time, Priority: priority}, key)
}

func (c *controller[request]) reportLoop(key request, loop schedule.Loop) {
	for _, o := range c.observers {
		o.Looping(nameOf(key), loop)
	}
	if loop.Suspected {
		return
	}
	c.metrics.hotLoops.Inc()
	message := "Warning: hot loop. Each reconcile writes something that wakes the next; slowing it down. " +
		"Write only when something has changed, or set DisableLoopDamping if this is intended"
	details := []any{"rewrittenKind", loop.Kind.Kind, "rewrittenObject", loop.Object.String()}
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
