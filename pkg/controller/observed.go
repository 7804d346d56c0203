package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/reconcile"
)

// described returns the controller as observers see it. It must have its scheduler.
func (c *controller[request]) described() schedule.Controller {
	s := c.scheduler
	return schedule.Controller{
		Name: c.name, Workers: c.options.MaxConcurrentReconciles, NeedsLease: c.NeedLeaderElection(), CustomQueue: c.options.NewQueue != nil,
		State: s.State, Started: s.Working, Queued: s.Queue().Len, Hurry: s.Hurry, LostWakeUps: c.lostWakeUps,
		Explain: c.explain, Obstacle: c.obstacle, Shard: c.shardOf,
		Replay: func(ctx context.Context) error { return c.replays.Run(ctx, change.Replay{}) },
		Pending: func(yield func(schedule.Name, schedule.Pending) bool) {
			for key, p := range s.AllPending() {
				if !yield(nameOf(key), p) {
					return
				}
			}
		},
	}
}

func (c *controller[request]) explain(name schedule.Name) schedule.Explanation {
	if key, ok := keyNamed[request](name); ok {
		return c.scheduler.Explain(key)
	}
	for key := range c.scheduler.AllPending() {
		if nameOf(key) == name {
			return c.scheduler.Explain(key)
		}
	}
	return schedule.Explanation{}
}

// obstacle returns why some of its sources can't watch yet, or nil.
func (c *controller[request]) obstacle() error {
	c.mu.Lock()
	links := slices.Clone(c.links)
	c.mu.Unlock()
	var causes []error
	for _, l := range links {
		causes = append(causes, l.Obstacle())
	}
	return errors.Join(causes...)
}

func (c *controller[request]) shardOf(name schedule.Name) (_ schedule.Shard, known bool) {
	s := c.shards.Load()
	key, named := keyNamed[request](name)
	if s == nil || !named {
		return schedule.Shard{}, false
	}
	slot := s.slotOf(key)
	return schedule.Shard{Slot: slot, Open: s.group.Open().Has(slot)}, true
}

func nameOf[request comparable](key request) schedule.Name {
	if req, ok := any(key).(reconcile.Request); ok {
		return schedule.Name{NamespacedName: req.NamespacedName}
	}
	if inFleet, ok := any(key).(interface{ name() schedule.Name }); ok {
		return inFleet.name()
	}
	return schedule.Name{NamespacedName: types.NamespacedName{Name: fmt.Sprint(key)}}
}

func objectOf[request comparable](key request) types.NamespacedName {
	return nameOf(key).NamespacedName
}

// keyNamed undoes nameOf, which it can't for a key of the program's own type.
func keyNamed[request comparable](name schedule.Name) (key request, ok bool) {
	switch key := any(&key).(type) {
	case *reconcile.Request:
		key.NamespacedName, ok = name.NamespacedName, name.Cluster == ""
	case interface{ setName(schedule.Name) bool }: // not *fleetKey, which would link it into every operator
		ok = key.setName(name)
	}
	return key, ok
}
