package cluster

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/pkg/client"
)

// CheckChildren fails unless each Shard controls the children that it should, and no others.
func (c *Cluster) CheckChildren(ctx context.Context) error {
	var shards api.ShardList
	if err := c.client.List(ctx, &shards); err != nil {
		return err
	}
	return c.checkChildren(ctx, shards.Items, desired.Children)
}

func (c *Cluster) checkChildren(ctx context.Context, shards []api.Shard, wanted func(*api.Shard) []desired.Object) error {
	children, err := c.children(ctx)
	if err != nil {
		return err
	}
	for i := range shards {
		shard := &shards[i]
		for _, want := range wanted(shard) {
			name := childName(want)
			if children[name] == nil || !metav1.IsControlledBy(children[name], shard) {
				return fmt.Errorf("the child %s is missing", name)
			}
			if err := hasFields(children[name], want); err != nil {
				return fmt.Errorf("the child %s: %w", name, err)
			}
			delete(children, name)
		}
	}
	for name := range children {
		return fmt.Errorf("the child %s was not pruned", name)
	}
	return nil
}

func childName(obj client.Object) string {
	return fmt.Sprintf("%T %s", obj, client.ObjectKeyFromObject(obj))
}

// children returns all objects of the children's kinds that have a controller, by childName.
func (c *Cluster) children(ctx context.Context) (map[string]client.Object, error) {
	all := map[string]client.Object{}
	for _, kind := range desired.Kinds() {
		gvk, err := c.client.GroupVersionKindFor(kind)
		if err != nil {
			return nil, err
		}
		list, err := scheme.New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		if err != nil {
			return nil, err
		}
		if err := c.client.List(ctx, list.(client.ObjectList)); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			if obj := item.(client.Object); metav1.GetControllerOf(obj) != nil {
				all[childName(obj)] = obj
			}
		}
	}
	return all, nil
}

// hasFields fails unless have has all that want sets. It changes want to how the server spells it.
func hasFields(have, want client.Object) error {
	switch want := want.(type) {
	case *corev1.Secret:
		want.Data = map[string][]byte{}
		for key, value := range want.StringData {
			want.Data[key] = []byte(value)
		}
		want.StringData = nil
	case *corev1.Service:
		for i, port := range want.Spec.Ports {
			want.Spec.Ports[i].TargetPort = intstr.FromInt32(port.Port)
		}
	case *corev1.ConfigMap:
		// The comparison below takes an empty string for one that isn't set.
		if data := have.(*corev1.ConfigMap).Data; !maps.Equal(data, want.Data) {
			return fmt.Errorf("it has %v, and should have %v", data, want.Data)
		}
	}
	// Unlike the structs, these lack the numbers that aren't set.
	haveFields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(have)
	if err != nil {
		return err
	}
	wantFields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(want)
	if err != nil {
		return err
	}
	if !equality.Semantic.DeepDerivative(wantFields, haveFields) {
		return fmt.Errorf("it has %v, and should have %v", haveFields, wantFields)
	}
	return nil
}
