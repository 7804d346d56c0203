package sharding

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/hooks"
)

// Dissolve returns when no member of the group can be at work, or ctx ends. A leader calls it
// before it divides the same keys in another way.
//
// Members whose slots end with the election's reservation have stopped before that leader was
// elected. Any other keeps its slots whoever leads, until the assignment is deleted. It then finishes
// its reconciles and says so, or its Lease runs out. If it joins again, it catches up from nothing.
func (g *Group) Dissolve(ctx context.Context) {
	a := &assigner{Group: g, fence: hooks.TermFrom(ctx).Fence, liveness: liveness{}}
	for {
		done, err := a.dissolve(ctx)
		if done {
			return
		}
		pause := g.config.Timing.RetryPeriod / 10
		if err != nil && ctx.Err() == nil {
			g.config.Log.Error(err, "Could not stop the replicas that divide the keys in another way; trying again")
			pause = g.config.Timing.RetryPeriod / 2
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (a *assigner) dissolve(ctx context.Context) (done bool, _ error) {
	ctx, cancel := a.requestContext(ctx)
	defer cancel()
	s, err := a.readLeases(ctx)
	// The check comes after the read, which therefore showed no later leader.
	if err = errors.Join(err, a.fence.Check()); err != nil {
		return false, err
	}
	a.liveness.observe(s.members, s.assignment, time.Now())
	a.liveness.expireFormerLeaders()
	err = a.removeLeases(ctx, s.assignment)
	if !a.liveness.anyUnreserved() {
		return true, nil
	}
	if s.lease != nil {
		a.config.Log.Info("Asking the replicas that divide the keys in another way to give up their slots")
		deletion := a.config.Leases.Delete(ctx, s.lease.Name, *metav1.NewRVDeletionPrecondition(s.lease.ResourceVersion))
		if deletion != nil && !apierrors.IsNotFound(deletion) && !apierrors.IsConflict(deletion) {
			return false, fmt.Errorf("deleting the assignment: %w", deletion)
		}
	}
	return false, err
}

// anyUnreserved reports whether a member may be at work without the election's reservation.
func (l liveness) anyUnreserved() bool {
	for _, m := range l {
		if !m.stopped && !m.report.Reserved {
			return true
		}
	}
	return false
}
