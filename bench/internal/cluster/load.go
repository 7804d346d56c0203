package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
)

// writers is how many writes are under way at a time.
const writers = 16

// creator is the field manager that creates every object.
const creator = client.FieldOwner("kube-controller-manager")

// Contents say what a cluster is filled with.
type Contents struct {
	// Resources are the kinds to make, with Objects of each.
	Resources []string
	Objects   int
	Seed      uint64
	// ValueSize is the size of the value of every Secret and ConfigMap. Secrets without one have many sizes.
	ValueSize int
	// Text gives Secrets text, as ConfigMaps have, in place of random bytes.
	Text bool
	// Tenants, if set, is the number of namespaces. They are tenant-0000 and so on, and get the workloads in turn.
	Tenants int

	// Templates replace the generator's own. They came from the file TemplatesName.
	Templates     []generate.Template
	TemplatesName string

	// Members, if set, makes the server stand for that many clusters. Each is a namespace
	// with all of the above, and has workloads and nodes of its own.
	Members int
	member  int // the one that is being loaded
}

func (c *Cluster) load(ctx context.Context, contents Contents) error {
	return inParallel(ctx, max(1, contents.Members), func(ctx context.Context, i int) error {
		own := contents
		own.member, own.Seed = i, contents.Seed+uint64(i)<<32
		return c.loadMember(ctx, own)
	})
}

func (c *Cluster) loadMember(ctx context.Context, contents Contents) error {
	workloads := generate.Workloads(generate.NewSource(contents.Seed, 0), contents.Objects, contents.Templates)
	var namespaces []client.Object
	for i := range workloads {
		if contents.Members > 0 {
			workloads[i].Namespace = protocol.MemberNamespace(contents.member)
		} else if contents.Tenants > 0 {
			workloads[i].Namespace = fmt.Sprintf("tenant-%04d", i%contents.Tenants)
		}
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: workloads[i].Namespace}})
	}
	if err := c.createDistinct(ctx, namespaces); err != nil {
		return err
	}
	for _, resource := range contents.Resources {
		st, err := storageOf(resource, contents)
		if err != nil {
			return err
		}
		if resource == protocol.Pods {
			if err := c.createDistinct(ctx, serviceAccounts(workloads)); err != nil {
				return err
			}
		}
		err = inParallel(ctx, len(workloads), func(ctx context.Context, i int) error {
			s := generate.NewSource(contents.Seed, uint64(1+i))
			if err := c.loadSiblings(ctx, st, s, st.Draft(s, workloads[i]), workloads[i].Members); err != nil {
				return fmt.Errorf("making the %s of workload %s: %w", resource, workloads[i].Name, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func serviceAccounts(workloads []generate.Workload) []client.Object {
	var accounts []client.Object
	for _, w := range workloads {
		name := cmp.Or(w.Template.Spec.ServiceAccountName, w.Template.Spec.DeprecatedServiceAccount, "default")
		accounts = append(accounts, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name}})
	}
	return accounts
}

func (c *Cluster) createDistinct(ctx context.Context, objects []client.Object) error {
	seen := map[client.ObjectKey]bool{}
	objects = slices.DeleteFunc(objects, func(obj client.Object) bool {
		key := client.ObjectKeyFromObject(obj)
		again := seen[key]
		seen[key] = true
		return again
	})
	return inParallel(ctx, len(objects), func(ctx context.Context, i int) error { return c.client.Create(ctx, objects[i]) })
}

func (c *Cluster) loadSiblings(ctx context.Context, st storage, s generate.Source, first generate.Object, members int) error {
	if err := c.client.Create(ctx, first, creator); err != nil {
		return err
	}
	if manager := st.Report(s, first); manager != "" {
		if err := c.client.Status().Update(ctx, first, client.FieldOwner(manager)); err != nil {
			return err
		}
	}
	for names := map[string]bool{}; len(names) < members; {
		member := first.DeepCopyObject().(generate.Object)
		st.Member(s, member)
		if len(names) == 0 {
			member.SetName(first.GetName())
		}
		if names[member.GetName()] {
			continue
		}
		names[member.GetName()] = true
		if _, err := c.put(ctx, st, member); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) put(ctx context.Context, st storage, obj generate.Object) (stored []byte, err error) {
	if stored, err = st.encode(obj); err != nil {
		return nil, err
	}
	if _, err := c.etcd.Put(ctx, st.key(obj), string(stored)); err != nil {
		return nil, fmt.Errorf("storing %s: %w", st.key(obj), err)
	}
	return stored, nil
}

func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(writers)
	for i := range n {
		g.Go(func() error { return do(ctx, i) })
	}
	return g.Wait()
}
