package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/leaderelection"
)

func (h *host) AddShardGroup(controller string) (*sharding.Group, error) {
	m := h.m
	config, err := m.shardConfig(controller)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopping {
		return nil, errors.New("the manager is stopping or has stopped")
	}
	if _, taken := m.sharded[controller]; taken {
		return nil, errors.New("the manager has a Sharded controller of that name, and the two would divide the keys between them")
	}
	if m.sharded == nil {
		m.sharded = map[string]*sharding.Group{}
	}
	config.ReservedUntil = m.election.elector.Reserve(controller)
	group := sharding.NewGroup(config)
	m.sharded[controller] = group
	m.groups[leaderWork].add(task{name: "the slot assignment of controller " + controller, run: group.Assign})
	return group, nil
}

func (m *manager) shardConfig(controller string) (sharding.Config, error) {
	o := &m.opts
	if !o.LeaderElection {
		return sharding.Config{}, errors.New("a Sharded controller needs the manager's LeaderElection, since the leader divides the keys")
	}
	// The election's kind of lock has the client and the namespace that we need.
	made, err := leaderelection.NewResourceLock(cmp.Or(o.LeaderElectionConfig, m.GetConfig()), nil, leaderelection.Options{
		LeaderElection: true, LeaderElectionNamespace: o.LeaderElectionNamespace, LeaderElectionID: o.LeaderElectionID,
	})
	if err != nil {
		return sharding.Config{}, fmt.Errorf("naming the Leases of a Sharded controller: %w", err)
	}
	lock := made.(*resourcelock.LeaseLock)
	return sharding.Config{
		Leases:     lock.Client.Leases(lock.LeaseMeta.Namespace),
		Namespace:  lock.LeaseMeta.Namespace,
		ElectionID: o.LeaderElectionID,
		Controller: controller,
		Identity:   m.election.elector.Identity(),
		Timing:     o.leaseTiming(),
		Caches:     m.handoverCaches,
		Log:        m.log.WithName("sharding"),
	}, nil
}

func (m *manager) shardGroups() []*sharding.Group {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.sharded))
}

// slotsIdle reports whether no replica needs the lease to stay reserved.
func (m *manager) slotsIdle(ctx context.Context) (bool, error) {
	for _, group := range m.shardGroups() {
		if idle, err := group.Idle(ctx); !idle {
			return false, err
		}
	}
	return true, nil
}
