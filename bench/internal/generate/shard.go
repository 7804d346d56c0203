package generate

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/bench/internal/api"
)

// Shards are custom resources whose spec follows the first container of their
// workload's template.
type Shards struct{}

// Draft implements [Kind].
func (Shards) Draft(s Source, w Workload) Object {
	t := w.Template.DeepCopy()
	c := t.Spec.Containers[0]
	shard := &api.Shard{
		ObjectMeta: s.ownedMeta(w, api.GroupVersion.String(), "Ring", w.Name),
		Spec: api.ShardSpec{
			Image: c.Image, Replicas: new(1 + s.Int32N(5)), KeyRange: s.keyRange(),
			Args: c.Args, Resources: c.Resources.Requests,
		},
	}
	shard.Labels = t.Labels
	for _, v := range c.Env {
		shard.Spec.Env = append(shard.Spec.Env, api.Variable{Name: v.Name, Value: v.Value})
	}
	for _, p := range c.Ports {
		shard.Spec.Ports = append(shard.Spec.Ports, api.Port{Name: p.Name, Port: p.ContainerPort})
	}
	if s.chance(0.5) {
		shard.Spec.Storage = s.storage()
	}
	shard.Spec.Settings = map[string]string{}
	for range s.IntN(4) {
		shard.Spec.Settings[s.word()+"."+s.word()] = s.value()
	}
	return shard
}

// Report implements [Kind].
func (Shards) Report(s Source, obj Object) string {
	s.serve(obj.(*api.Shard), obj.GetCreationTimestamp())
	return "shard-operator"
}

// Member implements [Kind].
func (Shards) Member(s Source, obj Object) {
	shard := obj.(*api.Shard)
	shard.Spec.KeyRange = s.keyRange()
	s.serve(shard, s.renew(&shard.ObjectMeta))
}

// Change implements [Kind]: the key range moves, or the status catches up with it.
func (Shards) Change(s Source, obj Object) {
	shard := obj.(*api.Shard)
	if shard.Status.ObservedGeneration == shard.Generation {
		s.nextWrite(&shard.ObjectMeta, "")
		shard.Spec.KeyRange = s.keyRange()
		shard.Generation++
	} else {
		s.serve(shard, s.nextWrite(&shard.ObjectMeta, "status"))
	}
	// The server keeps the latest writer last.
	slices.SortFunc(shard.ManagedFields, func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) })
}

func (s Source) keyRange() string { return s.hex(8) + "-" + s.hex(8) }

func (s Source) serve(shard *api.Shard, since metav1.Time) {
	revision := s.hex(16)
	shard.Status = api.ShardStatus{
		ObservedGeneration: shard.Generation,
		ReadyReplicas:      *shard.Spec.Replicas,
		Endpoint:           fmt.Sprintf("%s:%d", s.ip(), 30000+s.IntN(2768)),
		Revision:           revision,
		Conditions: []metav1.Condition{{
			Type: "Ready", Status: metav1.ConditionTrue, Reason: "Serving", Message: "All replicas serve revision " + revision,
			LastTransitionTime: since, ObservedGeneration: shard.Generation,
		}},
	}
}

// ToggleStorage gives a Shard a disk, or takes it away.
func ToggleStorage(s Source, obj Object) {
	shard := obj.(*api.Shard)
	s.nextWrite(&shard.ObjectMeta, "")
	shard.Generation++
	if shard.Spec.Storage == nil {
		shard.Spec.Storage = s.storage()
	} else {
		shard.Spec.Storage = nil
	}
}

func (s Source) storage() *api.Storage {
	size := resource.NewQuantity(int64(1+s.IntN(500))<<30, resource.BinarySI)
	return &api.Storage{Class: pick(s, "standard", "ssd", "replicated"), Size: *size}
}
