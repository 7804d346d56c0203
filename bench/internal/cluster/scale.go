package cluster

import (
	"context"
	"fmt"
	"strconv"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
)

// TokenType is the type of every second Secret in a small namespace.
const TokenType = "bench.vane.example/token"

// FillSmallNamespaces gives those from one number up to another their Secrets, which hold 32 bytes.
//
// In each, all have the labels "tier" and "state", which are the same everywhere, a "rank" from
// 0 to 9, and an "id" of their own. The first two are "pinned".
func (c *Cluster) FillSmallNamespaces(ctx context.Context, from, to int, seed uint64) error {
	st, err := storageOf(protocol.Secrets, Contents{ValueSize: 32})
	if err != nil {
		return err
	}
	models, err := c.smallSecrets(ctx, st, generate.NewSource(seed, 0))
	if err != nil {
		return err
	}
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		s, namespace := generate.NewSource(seed, uint64(1+from+i)), protocol.SmallNamespace(from+i)
		var puts []etcd.Op
		for rank, model := range models {
			secret := model.DeepCopy()
			st.Member(s, secret)
			secret.Namespace, secret.Labels["id"] = namespace, fmt.Sprint(namespace, "-", rank)
			stored, err := st.encode(secret)
			if err != nil {
				return err
			}
			puts = append(puts, etcd.OpPut(st.key(secret), string(stored)))
		}
		if _, err := c.etcd.Txn(ctx).Then(puts...).Commit(); err != nil {
			return fmt.Errorf("storing the Secrets of %s: %w", namespace, err)
		}
		return nil
	})
}

// smallSecrets returns those of one namespace, as the server would create them.
func (c *Cluster) smallSecrets(ctx context.Context, st storage, s generate.Source) (models []*corev1.Secret, _ error) {
	for rank := range protocol.SmallNamespaceSize {
		secret := st.Draft(s, generate.Workload{Namespace: metav1.NamespaceDefault, Name: "service"}).(*corev1.Secret)
		secret.Name, secret.GenerateName = fmt.Sprint("service-", rank), ""
		secret.Labels = map[string]string{"tier": "backend", "state": "on", "rank": strconv.Itoa(rank), "id": ""}
		if rank < 2 {
			secret.Labels["pinned"] = "true"
		}
		if rank%2 == 1 {
			secret.Type = TokenType
		}
		if err := c.client.Create(ctx, secret, creator, client.DryRunAll); err != nil {
			return nil, err
		}
		models = append(models, secret)
	}
	return models, nil
}

// ToggleState changes one label of an object in a small namespace.
func ToggleState(_ generate.Source, obj generate.Object) {
	labels := obj.GetLabels()
	labels["state"] = map[string]string{"on": "off", "off": "on"}[labels["state"]]
}
