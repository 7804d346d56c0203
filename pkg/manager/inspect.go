package manager

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/vane/vane/internal/embedded"
	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/internal/informer"
	"github.com/vane/vane/internal/inspect"
	"github.com/vane/vane/internal/inspect/api"
)

const (
	inspectVariable = "VANE_INSPECT"
	// inspectPatience limits the inspector's one request to the API server.
	inspectPatience = 5 * time.Second
)

// addInspector adds the inspector's server, if it has an address, and sets m.inspector.
func (m *manager) addInspector() error {
	setting, address := "InspectBindAddress", m.opts.InspectBindAddress
	if address == "" {
		setting, address = inspectVariable, os.Getenv(inspectVariable)
	}
	if address == "" || address == "0" {
		return nil
	}
	address, err := inspect.Loopback(address)
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}

	inspector := inspect.New(inspect.Operator{Informers: m.inspectInformers, Replica: m.inspectReplica, Resources: m.inspectResources})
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

// inspectable is a cache of Vane's.
type inspectable interface {
	InspectInformers() []*informer.Informer
}

func (m *manager) inspectInformers() (all []*informer.Informer) {
	seen := map[inspectable]bool{} // a cache may have been added twice, or with its cluster
	for i := 0; m.cacheAt(i) != nil; i++ {
		if c, ok := embedded.Find[inspectable](m.cacheAt(i)); ok && !seen[c] {
			seen[c] = true
			all = append(all, c.InspectInformers()...)
		}
	}
	return all
}

func (m *manager) inspectReplica() api.Replica {
	status := m.replicaStatus()
	replica := api.Replica{Identity: status.Identity, Lease: status.Lease, Holder: status.Holder}
	for _, sharded := range status.Sharded {
		if len(sharded.Holders) == 0 {
			replica.Shards = append(replica.Shards, api.Shard{Controller: sharded.Controller})
		}
		for _, holder := range sharded.Holders {
			replica.Shards = append(replica.Shards, api.Shard{Controller: sharded.Controller, Holder: holder.Identity, Count: holder.Count, Slots: holder.Slots})
		}
	}
	return replica
}

func (m *manager) inspectResources(ctx context.Context, at schema.GroupVersion) ([]metav1.APIResource, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(m.GetConfig(), m.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	list, err := server.ServerResourcesForGroupVersionWithContext(ctx, at.String())
	if err != nil {
		return nil, err
	}
	return list.APIResources, nil
}
