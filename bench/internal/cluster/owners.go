package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
)

// credentialsSize is about that of a certificate with its key.
const credentialsSize = 3000

// Owners are what the whole operator finds: Shards without a status or children, each with
// a Secret of its name, and a running Pod for each replica.
type Owners struct {
	// Pods is their number.
	Pods int

	workloads             []generate.Workload
	seed                  uint64
	pods, secrets, shards storage
	stored                [][2]string // etcd's keys and values
}

// MakeOwners makes contents.Objects owners, so that other servers can be given a copy.
func (c *Cluster) MakeOwners(ctx context.Context, contents Contents) (*Owners, error) {
	o := &Owners{workloads: generate.Tenants(generate.NewSource(contents.Seed, 0), contents.Objects, contents.Templates), seed: contents.Seed}
	var namespaces []client.Object
	for i := range o.workloads {
		w := &o.workloads[i]
		w.Template.Labels[desired.ShardLabel] = w.Name
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}})
		o.Pods += w.Members
	}
	var errs [3]error
	o.pods, errs[0] = storageOf(protocol.Pods, Contents{Objects: o.Pods})
	o.secrets, errs[1] = storageOf(protocol.Secrets, Contents{ValueSize: credentialsSize})
	o.shards, errs[2] = storageOf(protocol.Shards, Contents{})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if err := errors.Join(c.createDistinct(ctx, namespaces), c.createDistinct(ctx, serviceAccounts(o.workloads))); err != nil {
		return nil, err
	}
	if err := inParallel(ctx, len(o.workloads), func(ctx context.Context, i int) error { return o.make(ctx, c, i) }); err != nil {
		return nil, fmt.Errorf("making an owner: %w", err)
	}
	for _, prefix := range []string{"/registry/namespaces/tenant-", o.pods.prefix, o.secrets.prefix, o.shards.prefix} {
		all, err := c.etcd.Get(ctx, prefix, etcd.WithPrefix())
		if err != nil {
			return nil, fmt.Errorf("reading %s in etcd: %w", prefix, err)
		}
		for _, kv := range all.Kvs {
			o.stored = append(o.stored, [2]string{string(kv.Key), string(kv.Value)})
		}
	}
	return o, nil
}

func (o *Owners) make(ctx context.Context, c *Cluster, i int) error {
	w, s := o.workloads[i], generate.NewSource(o.seed, uint64(1+i))
	shard := o.shards.Draft(s, w).(*api.Shard)
	shard.ObjectMeta = metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: shard.Labels}
	shard.Spec.Replicas, shard.Spec.Storage = new(int32(w.Members)), nil
	secret := o.secrets.Draft(s, w)
	secret.SetName(w.Name)
	secret.SetGenerateName("")
	return errors.Join(
		c.client.Create(ctx, shard, user),
		c.loadSiblings(ctx, o.secrets, s, secret, 1),
		c.loadSiblings(ctx, o.pods, s, o.pods.Draft(s, w), w.Members),
	)
}

// copyTo returns once the API server has the owners.
func (o *Owners) copyTo(ctx context.Context, c *Cluster) error {
	err := inParallel(ctx, len(o.stored), func(ctx context.Context, i int) error {
		_, err := c.etcd.Put(ctx, o.stored[i][0], o.stored[i][1])
		return err
	})
	if err != nil {
		return fmt.Errorf("copying the owners: %w", err)
	}
	return errors.Join(c.awaitServer(ctx, o.pods), c.awaitServer(ctx, o.secrets), c.awaitServer(ctx, o.shards))
}

// CheckOwners fails unless each owner has exactly its two children, and a status that says that all its Pods are ready.
func (c *Cluster) CheckOwners(ctx context.Context) error {
	var shards api.ShardList
	var secrets corev1.SecretList
	if err := errors.Join(c.client.List(ctx, &shards), c.client.List(ctx, &secrets)); err != nil {
		return err
	}
	for _, shard := range shards.Items {
		status, want := shard.Status, desired.Available(&shard)
		if got := meta.FindStatusCondition(status.Conditions, want.Type); got != nil {
			want.LastTransitionTime = got.LastTransitionTime
		}
		if status.ObservedGeneration != shard.Generation || status.ReadyReplicas != *shard.Spec.Replicas || !slices.Equal(status.Conditions, []metav1.Condition{want}) {
			return fmt.Errorf("%s has generation %d, %d replicas and the status %+v", shard.Name, shard.Generation, *shard.Spec.Replicas, status)
		}
	}
	credentials := map[client.ObjectKey]*corev1.Secret{}
	for _, secret := range secrets.Items {
		credentials[client.ObjectKeyFromObject(&secret)] = &secret
	}
	return c.checkChildren(ctx, shards.Items, func(shard *api.Shard) []desired.Object {
		return desired.Serving(shard, credentials[client.ObjectKeyFromObject(shard)])
	})
}
