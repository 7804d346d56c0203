package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
)

// Population is all objects of one kind. It is not safe for concurrent use, and
// assumes that nobody else changes them.
type Population struct {
	Resource string
	// Keys are in random order.
	Keys []types.NamespacedName

	cluster   *Cluster
	storage   storage
	stored    [][]byte // in the order of Keys
	workloads map[string]int
	seed      uint64
}

// Population reads the objects of a resource.
func (c *Cluster) Population(ctx context.Context, resource string) (*Population, error) {
	st, err := storageOf(resource, Contents{})
	if err != nil {
		return nil, err
	}
	all, err := c.etcd.Get(ctx, st.prefix, etcd.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("reading the %s in etcd: %w", resource, err)
	}
	if len(all.Kvs) == 0 {
		return nil, fmt.Errorf("the server was loaded without %s", resource)
	}
	p := &Population{Resource: resource, cluster: c, storage: st, workloads: map[string]int{}, seed: uint64(all.Header.Revision) << 24}
	for _, i := range generate.NewSource(0, 0).Perm(len(all.Kvs)) {
		obj, err := st.decode(all.Kvs[i].Value)
		if err != nil {
			return nil, err
		}
		p.Keys = append(p.Keys, client.ObjectKeyFromObject(obj))
		p.stored = append(p.stored, all.Kvs[i].Value)
		p.workloads[obj.GetLabels()[generate.WorkloadLabel]]++
	}
	return p, c.awaitServer(ctx, st)
}

// awaitServer returns once the API server has caught up with etcd, which a
// consistent list does, or times out on.
func (c *Cluster) awaitServer(ctx context.Context, st storage) error {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(st.gvk.GroupVersion().WithKind(st.gvk.Kind + "List"))
	var cause error
	err := wait.PollUntilContextTimeout(ctx, time.Second, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		cause = c.client.List(ctx, &list, client.Limit(1))
		return cause == nil, nil
	})
	if err != nil {
		return fmt.Errorf("listing the %ss: %w", st.gvk.Kind, cmp.Or(cause, err))
	}
	return nil
}

// RestartServer replaces the API server by one with the default feature gates, and
// waits until that has the objects. It keeps its address and its etcd.
func (p *Population) RestartServer(ctx context.Context) error {
	server := p.cluster.env.ControlPlane.GetAPIServer()
	if err := server.Stop(); err != nil {
		return err
	}
	server.Configure().Disable("feature-gates")
	if err := server.Start(); err != nil {
		return err
	}
	return p.cluster.awaitServer(ctx, p.storage)
}

// Workloads returns the number of sets of siblings.
func (p *Population) Workloads() int { return len(p.workloads) }

// MeanSize returns the bytes that an object takes in the server's encoding.
func (p *Population) MeanSize() float64 {
	total := 0
	for _, stored := range p.stored {
		total += len(stored)
	}
	return float64(total) / float64(len(p.stored))
}

// Selections returns labels that each select about size objects: those of the
// fiftieth of the workloads that come closest.
func (p *Population) Selections(size int) []protocol.Selection {
	distance := func(name string) int { return max(p.workloads[name]-size, size-p.workloads[name]) }
	names := slices.SortedFunc(maps.Keys(p.workloads), func(a, b string) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a, b))
	})
	var out []protocol.Selection
	for _, name := range names[:1+len(names)/50] {
		out = append(out, protocol.Selection{Label: generate.WorkloadLabel, Value: name, Matches: p.workloads[name]})
	}
	return out
}

// Update changes each of the objects Keys[from:to] once.
func (p *Population) Update(ctx context.Context, from, to int) error {
	return p.Edit(ctx, from, to, p.storage.Change)
}

// Edit is Update with a change of the caller's.
func (p *Population) Edit(ctx context.Context, from, to int, change func(generate.Source, generate.Object)) error {
	p.seed++
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		obj, err := p.storage.decode(p.stored[from+i])
		if err != nil {
			return err
		}
		change(generate.NewSource(p.seed, uint64(i)), obj)
		p.stored[from+i], err = p.cluster.put(ctx, p.storage, obj)
		return err
	})
}
