package manager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
)

// byNamespaceMode stands among the controllers of a reservation, so that replicas which
// divide the same controllers by key are no peers. It is part of a stored format.
const byNamespaceMode = "(by namespace)"

// shardByNamespace adds the one group that all Sharded controllers follow.
func (m *manager) shardByNamespace() error {
	if !m.host.Elects() {
		return errors.New("ShardByNamespace needs LeaderElection, since the leader divides the namespaces")
	}
	elector := m.election.elector
	reservedUntil := elector.Reserve(byNamespaceMode)
	if reservedUntil == nil {
		return fmt.Errorf("ShardByNamespace needs the election's lock to be a Lease, which can be reserved for the replicas that divide the namespaces: "+
			"LeaderElectionResourceLockInterface is a %T, so leave it out or give a *resourcelock.LeaseLock", m.opts.LeaderElectionResourceLockInterface)
	}
	config, err := m.shardConfig()
	if err != nil {
		return fmt.Errorf("ShardByNamespace: %w", err)
	}
	if len(m.hooks.Caches()) == 0 { // One that follows the Share has registered as it was made.
		m.log.Info("Warning: ShardByNamespace divides only the reconciles, and every replica caches all namespaces. "+
			"To divide the cache too, NewCache must pass its options to Vane's cache.New", "cache", fmt.Sprintf("%T", m.GetCache()))
	}
	config.ReservedUntil = reservedUntil
	config.ByNamespace = &sharding.Namespaces{Share: m.hooks.Share, ListTimeout: m.cacheSyncTimeout(), List: m.listNamespaces}
	m.byNamespace = &replica.CommonGroup{Group: sharding.NewGroup(config), Reserve: elector.Reserve, Poll: config.Timing.RetryPeriod / 10, Log: config.Log}
	m.groups[replicaWork].add(task{name: "this replica's share of the namespaces", run: m.serveNamespaces})
	m.groups[leaderWork].add(task{name: "the assignment of namespaces", run: func(ctx context.Context) error { return m.assignNamespaces(ctx, config) }})
	return nil
}

// assignNamespaces first stops the replicas that divide a controller's keys and reserve no election.
func (m *manager) assignNamespaces(ctx context.Context, config sharding.Config) error {
	config.ByNamespace = nil
	var dissolving sync.WaitGroup
	for _, name := range m.byNamespace.Controllers() {
		config.Controller = name
		byKey := sharding.NewGroup(config)
		dissolving.Go(func() { byKey.Dissolve(ctx) })
	}
	dissolving.Wait()
	return m.byNamespace.Group.Assign(ctx)
}

func (m *manager) serveNamespaces(ctx context.Context) error {
	if len(m.byNamespace.Controllers()) == 0 {
		m.log.Info("Warning: ShardByNamespace is set, but no controller is Sharded so far. The cache is divided, " +
			"and reads of other replicas' namespaces go to the API server, but all reconciles stay with the leader")
	}
	// In a drain the replica leaves the group, which keeps the slots of running reconciles with it.
	ctx, release := hooks.DrainFrom(ctx).Until(ctx)
	defer release()
	return m.byNamespace.Serve(ctx, m.cacheSyncTimeout())
}

// listNamespaces returns the names of the namespaces in which the cache covers any kind, some perhaps twice.
func (m *manager) listNamespaces(ctx context.Context) ([]string, error) {
	covered := m.opts.Cache
	names, selector := slices.Collect(maps.Keys(covered.DefaultNamespaces)), covered.NamespaceSelector
	for _, kind := range covered.ByObject {
		names = slices.AppendSeq(names, maps.Keys(kind.Namespaces))
		if kind.Namespaces != nil && len(kind.Namespaces) == 0 {
			names = append(names, cache.AllNamespaces)
		}
	}
	if slices.Contains(names, cache.AllNamespaces) {
		names, selector = nil, nil
	} else if len(covered.DefaultNamespaces) > 0 {
		return names, nil
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NamespaceList"))
	if err := m.GetAPIReader().List(ctx, &list, &client.ListOptions{LabelSelector: selector}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}
