package cluster

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/protocol"
)

// AddReaders makes a Shard for each of the first n Secrets, and returns their keys.
// It has nothing but the Secret's name, so that it adds little to what reading that costs.
func (p *Population) AddReaders(ctx context.Context, n int) ([]types.NamespacedName, error) {
	keys := make([]types.NamespacedName, n)
	err := inParallel(ctx, n, func(ctx context.Context, i int) error {
		keys[i] = types.NamespacedName{Namespace: p.Keys[i].Namespace, Name: "reader-" + strconv.Itoa(i)}
		return p.cluster.client.Create(ctx, &api.Shard{ObjectMeta: metav1.ObjectMeta{
			Namespace: keys[i].Namespace, Name: keys[i].Name,
			Annotations: map[string]string{protocol.SecretAnnotation: p.Keys[i].Name},
		}}, creator)
	})
	return keys, err
}

// Digest returns what an operator must answer that has read the first n Secrets as they are now.
func (p *Population) Digest(n int) (sum float64, err error) {
	for i, stored := range p.stored[:n] {
		secret, err := p.storage.decode(stored)
		if err != nil {
			return 0, err
		}
		sum += float64(protocol.Checksum(p.Keys[i], secret.(*corev1.Secret).Data))
	}
	return sum, nil
}
