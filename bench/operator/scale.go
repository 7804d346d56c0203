package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
)

const typeField = "type"

func (o *operator) indexTypes(ctx context.Context) error {
	return o.indexer.IndexField(ctx, &corev1.Secret{}, typeField, func(obj client.Object) []string {
		return []string{string(obj.(*corev1.Secret).Type)}
	})
}

func (o *operator) timeListsInNamespace(ctx context.Context, q protocol.Query, namespaces int) (float64, error) {
	selector, err := labels.Parse(q.Labels)
	if err != nil {
		return 0, err
	}
	opts := []client.ListOption{nil, client.MatchingLabelsSelector{Selector: selector}}
	if q.Type != "" {
		opts = append(opts, client.MatchingFields{typeField: q.Type})
	}
	return meter.CPUPerCall(func() error {
		opts[0] = client.InNamespace(protocol.SmallNamespace(rand.IntN(namespaces)))
		return o.list(ctx, q.Matches, opts...)
	})
}

func (o *operator) listPages(ctx context.Context, size int) error {
	listed := 0
	for token, more := "", true; more; more = token != "" {
		list := o.kind.list()
		if err := o.client.List(ctx, list, client.Limit(size), client.Continue(token)); err != nil {
			return err
		}
		listed, token = listed+meta.LenList(list), list.GetContinue()
	}
	if listed != len(o.settings.Keys) {
		return fmt.Errorf("the pages had %d objects, not %d", listed, len(o.settings.Keys))
	}
	return nil
}
