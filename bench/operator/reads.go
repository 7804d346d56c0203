package main

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
)

// digested is about how many objects digest looks at.
const digested = 500

func (o *operator) timeGets(ctx context.Context, keys []types.NamespacedName) (float64, error) {
	return meter.CPUPerCall(func() error {
		key, obj := keys[rand.IntN(len(keys))], o.kind.object()
		if err := o.client.Get(ctx, key, obj); err != nil {
			return err
		}
		if obj.GetName() != key.Name {
			return fmt.Errorf("a Get of %s returned %q", key, obj.GetName())
		}
		return nil
	})
}

func (o *operator) timeListsByLabel(ctx context.Context, selections []protocol.Selection) (float64, error) {
	return meter.CPUPerCall(func() error {
		s := selections[rand.IntN(len(selections))]
		return o.list(ctx, s.Matches, client.MatchingLabels{s.Label: s.Value})
	})
}

func (o *operator) list(ctx context.Context, want int, opts ...client.ListOption) error {
	list := o.kind.list()
	if err := o.client.List(ctx, list, opts...); err != nil {
		return err
	}
	if got := meta.LenList(list); got != want {
		return fmt.Errorf("a List with %v returned %d objects, not %d", opts, got, want)
	}
	return nil
}

// digest lets the benchmark check that no contender saves by losing data.
func (o *operator) digest(ctx context.Context) (float64, error) {
	keys, sum := o.settings.Keys, crc32.NewIEEE()
	for i := 0; i < len(keys); i += 1 + len(keys)/digested {
		obj := o.kind.object()
		if err := o.client.Get(ctx, keys[i], obj); err != nil {
			return 0, err
		}
		if o.settings.DisableDeepCopy { // controller-runtime then doesn't fill in the kind
			obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		}
		if err := json.NewEncoder(sum).Encode(obj); err != nil {
			return 0, err
		}
	}
	return float64(sum.Sum32()), nil
}
