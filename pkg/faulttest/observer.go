package faulttest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
)

// Observe implements [schedule.Observer].
func (op *instance) Observe(c schedule.Controller) schedule.ControllerObserver {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.awaited--
	op.controllers = append(op.controllers, &c)
	return controllerObserver{op, &c}
}

// controllerObserver notes a controller's kind, and puts its errors and hot loops on the timeline.
type controllerObserver struct {
	instance   *instance
	controller *schedule.Controller
}

func (controllerObserver) Woke(types.NamespacedName, schedule.Cause)    {}
func (controllerObserver) Filtered(*schedule.Source, change.Event, int) {}
func (controllerObserver) Began(types.NamespacedName, time.Time)        {}

func (o controllerObserver) SourceStarting(w *schedule.Source) {
	if r := o.instance.run; w.Name == "For" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.primaries[w.Kind.GroupKind()] = true
	}
}

func (o controllerObserver) Slowed(types.NamespacedName, time.Duration) {
	o.instance.slowed.Store(true)
}

func (o controllerObserver) Looping(key types.NamespacedName, loop schedule.Loop) {
	state := "is"
	if loop.Suspected {
		state = "may be"
	}
	o.instance.run.timeline.add(byOperator, "%s %q %s in a hot loop: it keeps rewriting %s of %s %q",
		o.controller.Name, key.Name, state, cmp.Or(strings.Join(loop.Paths, ", "), "all"), loop.Kind.Kind, loop.Object.Name)
}

func (o controllerObserver) Finished(r schedule.Report) {
	if r.Err == nil || o.instance.dead.Load() {
		return
	}
	fate := "fails"
	if !r.Retried {
		fate = "fails, and won't be retried"
	}
	o.instance.run.timeline.add(byOperator, "reconcile of %s %q %s: %v", o.controller.Name, r.Key.Name, fate, r.Err)
}

func (controllerObserver) Dropped(types.NamespacedName) {}

func (o controllerObserver) Stopped() {
	op := o.instance
	op.mu.Lock()
	defer op.mu.Unlock()
	op.controllers = slices.DeleteFunc(op.controllers, func(c *schedule.Controller) bool { return c == o.controller })
}
