package manager

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/internal/observe/inspector"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/replica/sharding"
)

const inspectVariable = "VANE_INSPECT"

// addInspector adds the inspector's server, if it has an address, and sets m.inspector.
func (m *manager) addInspector() error {
	setting, address := "InspectBindAddress", m.opts.InspectBindAddress
	if address == "" {
		setting, address = inspectVariable, os.Getenv(inspectVariable)
	}
	if address == "" || address == "0" {
		return nil
	}
	address, err := inspector.Loopback(address)
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}

	inspector := inspector.New(inspector.Operator{
		Informers: m.hooks.Informers, Members: m.hooks.FleetStatus, Resources: m.inspectResources,
		Replica: m.inspectReplica, HolderOf: m.holderOf, CatchingUp: m.catchingUp,
	})
	server := &Server{Name: "inspector", Server: httpserve.New(inspector.Handler()), ShutdownTimeout: new(httpserve.Grace)}
	server.Server.Addr = address
	m.groups[servers].add(taskFor(server))
	m.groups[servers].add(task{name: "the inspector's sampler", run: func(ctx context.Context) error {
		inspector.Sample(ctx)
		return nil
	}})
	m.inspector = inspector
	return nil
}

// inspectReplica tells what this replica last saw of the others, without a request. A slot
// that is on its way to another replica is in no share.
func (m *manager) inspectReplica() api.Replica {
	elector := m.election.elector
	if elector == nil {
		return api.Replica{}
	}
	m.mu.Lock()
	groups := maps.Clone(m.sharded)
	m.mu.Unlock()
	if m.byNamespace != nil {
		groups = map[string]*sharding.Group{strings.Join(m.byNamespace.Controllers(), ", "): m.byNamespace.Group}
	}

	replica := api.Replica{Identity: elector.Identity(), Lease: elector.Describe(), Holder: elector.Holder()}
	for _, controller := range slices.Sorted(maps.Keys(groups)) {
		assigned := groups[controller].Assignment()
		if len(assigned) == 0 {
			replica.Shards = append(replica.Shards, api.Shard{Controller: controller, ByNamespace: m.byNamespace != nil})
		}
		for _, holder := range slices.Sorted(maps.Keys(assigned)) {
			shard := api.Shard{Controller: controller, ByNamespace: m.byNamespace != nil, Holder: holder, Slots: assigned[holder].String()}
			if !shard.ByNamespace {
				shard.Count = int(assigned[holder].Len())
			}
			replica.Shards = append(replica.Shards, shard)
		}
	}
	return replica
}

func (m *manager) holderOf(controller string, slot slots.Slot) string {
	m.mu.Lock()
	group := m.sharded[controller]
	m.mu.Unlock()
	if m.byNamespace != nil {
		group = m.byNamespace.Group
	}
	if group == nil { // it is of a manager that this one runs
		return ""
	}
	for holder, assigned := range group.Assignment() {
		if assigned.Has(slot) {
			return holder
		}
	}
	return ""
}

func (m *manager) catchingUp() bool {
	term := m.hooks.Term.Load()
	if term == nil || term.CaughtUp == nil {
		return false
	}
	select {
	case <-term.CaughtUp:
		return false
	default:
		return true
	}
}

// clusterNamed returns a cluster whose cache the manager runs, or else its own.
func (m *manager) clusterNamed(name string) *hooks.Cluster {
	for _, cache := range m.hooks.Caches() {
		for _, cluster := range cache.Clusters() {
			if name != "" && cluster.Name() == name {
				return cluster
			}
		}
	}
	return m.hooks
}

func (m *manager) inspectResources(ctx context.Context, name string, at schema.GroupVersion) ([]metav1.APIResource, error) {
	cluster := m.clusterNamed(name)
	server, err := discovery.NewDiscoveryClientForConfigAndClient(cluster.Config, cluster.HTTPClient())
	if err != nil {
		return nil, err
	}
	list, err := server.ServerResourcesForGroupVersionWithContext(ctx, at.String())
	if err != nil {
		return nil, err
	}
	return list.APIResources, nil
}
