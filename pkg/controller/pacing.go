package controller

import (
	"time"

	"github.com/vane/vane/internal/pace"
	"github.com/vane/vane/internal/run"
	"github.com/vane/vane/pkg/queue"
)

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
