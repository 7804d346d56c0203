//go:build unix

package upgrade

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vane/vane/test/replicas"
	"github.com/vane/vane/test/replicas/operator"
)

var (
	unsharded   = replicas.Pod{Mode: operator.Unsharded}
	byKey       = replicas.Pod{Mode: operator.ByKey}
	byNamespace = replicas.Pod{Mode: operator.ByNamespace}
)

// rollouts replaces a deployment's replicas one at a time, while its objects change.
type rollouts struct {
	*replicas.Deployment
	stopChanging func()
}

func newRollouts(t *testing.T, timing operator.Timing, first replicas.Pod) *rollouts {
	r := &rollouts{Deployment: replicas.NewDeployment(t, timing)}
	r.stopChanging = r.KeepChanging()
	for range replicaCount {
		r.Start(first)
	}
	r.AwaitWork("the start")
	return r
}

// roll goes on until all replicas are like pod. The given functions end the first of the others, and
// the rest stop in order.
func (r *rollouts) roll(name string, pod replicas.Pod, ends ...func(*replicas.Process)) {
	outdated := func(p *replicas.Process) bool { return p.Pod != pod }
	for i := 0; slices.ContainsFunc(r.Live, outdated); i++ {
		r.Start(pod)
		r.AwaitReady()
		// The leader goes first, so that the election is open at each step.
		outgoing := r.Leader()
		if !outdated(outgoing) {
			outgoing = r.Live[slices.IndexFunc(r.Live, outdated)]
		}
		if i < len(ends) {
			ends[i](outgoing)
		} else {
			r.stop(outgoing)
		}
		// No later edit makes up for one that was lost in the hand-over.
		r.stopChanging()
		r.AwaitConvergence()
		r.stopChanging = r.KeepChanging()
		r.AwaitWork(fmt.Sprintf("step %d of %s", i+1, name))
	}
}

func (r *rollouts) stop(p *replicas.Process) {
	if p.WorksWith(r.Leader()) {
		r.HandOver(p)
	} else {
		r.Stop(p)
	}
}

// crash leaves changes behind that only a take-over brings about.
func (r *rollouts) crash(p *replicas.Process) {
	r.Kill(p)
	r.AwaitEdits()
}

// Each pair of rollouts is a deployment of its own, since most of their time is waiting. A crash
// comes where it matters most: to the last replica that reserves the election for the outgoing mode.
func TestShardingByNamespaceIsTurnedOnAndOffByRollouts(t *testing.T) {
	t.Parallel()
	timing := operator.Timing{LeaseDuration: 6 * time.Second, RenewDeadline: 5 * time.Second, RetryPeriod: 500 * time.Millisecond}
	t.Run("from no sharding", func(t *testing.T) {
		t.Parallel()
		r := newRollouts(t, timing, unsharded)
		r.roll("turning it on", byNamespace, r.crash)
		r.roll("turning it off", unsharded)
		r.Finish()
	})
	// This comes back to an assignment of namespaces that knows nothing of the time between.
	t.Run("to sharding by key", func(t *testing.T) {
		t.Parallel()
		r := newRollouts(t, timing, byNamespace)
		r.roll("turning it off", byKey, r.stop, r.stop, r.crash)
		r.roll("turning it on", byNamespace)
		r.Finish()
	})
}

func TestShardingByNamespaceComesWithTheUpgradeAndGoesWithTheRollback(t *testing.T) {
	t.Parallel()
	old := replicas.Pod{Program: lastRelease(t, "lastrelease"), Mode: operator.ByKey}
	// No Lease runs out during the test, so a hand-over that would wait for one fails it.
	r := newRollouts(t, operator.Timing{LeaseDuration: time.Hour, RenewDeadline: 30 * time.Minute, RetryPeriod: 500 * time.Millisecond}, old)

	// The last release doesn't reserve the election, so a new replica can win it while old ones have slots.
	r.roll("the upgrade", byNamespace, func(leader *replicas.Process) {
		for _, p := range r.Live {
			if p.Pod == old && p != leader {
				defer p.Pause()()
			}
		}
		r.Stop(leader)
		r.Leader()
	})
	r.roll("the rollback", old)
	r.Finish()
}
