package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/leaderelection"
)

func (h *host) AddSharded(controller string) (replica.Shards, error) {
	m := h.m
	if !h.Elects() {
		return nil, errors.New("a Sharded controller needs the manager's LeaderElection, since the leader divides the keys")
	}
	config, err := m.shardConfig()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopping {
		return nil, errors.New("the manager is stopping or has stopped")
	}
	if m.byNamespace != nil {
		return m.byNamespace.Add(controller), nil
	}
	if _, taken := m.sharded[controller]; taken {
		return nil, errors.New("the manager has a Sharded controller of that name, and the two would divide the keys between them")
	}
	if m.sharded == nil {
		m.sharded = map[string]*sharding.Group{}
	}
	config.Controller, config.ReservedUntil = controller, m.election.elector.Reserve(controller)
	group := sharding.NewGroup(config)
	m.sharded[controller] = group
	m.groups[leaderWork].add(task{name: "the slot assignment of controller " + controller, run: group.Assign})
	return group, nil
}

// shardConfig returns what all groups have in common. There must be an election.
func (m *manager) shardConfig() (sharding.Config, error) {
	o := &m.opts
	// The election's kind of lock has the client and the namespace that we need.
	made, err := leaderelection.NewResourceLock(cmp.Or(o.LeaderElectionConfig, m.GetConfig()), nil, leaderelection.Options{
		LeaderElection: true, LeaderElectionNamespace: o.LeaderElectionNamespace, LeaderElectionID: o.LeaderElectionID,
	})
	if err != nil {
		return sharding.Config{}, fmt.Errorf("naming the Leases by which replicas divide their work: %w", err)
	}
	lock := made.(*resourcelock.LeaseLock)
	return sharding.Config{
		Leases:     lock.Client.Leases(lock.LeaseMeta.Namespace),
		Namespace:  lock.LeaseMeta.Namespace,
		ElectionID: o.LeaderElectionID,
		Identity:   m.election.elector.Identity(),
		Timing:     o.leaseTiming(),
		Caches:     m.handoverCaches,
		Log:        m.log.WithName("sharding"),
	}, nil
}

func (m *manager) shardGroups() []*sharding.Group {
	if m.byNamespace != nil {
		return []*sharding.Group{m.byNamespace.Group}
	}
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
