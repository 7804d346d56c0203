package cluster

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func TestCheckChildrenFindsWhatIsMissingWrongOrLeftOver(t *testing.T) {
	ctx := t.Context()
	c, err := Start(ctx, t.TempDir(), Contents{Resources: []string{protocol.Shards}, Objects: 1, Seed: 1})
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	p, err := c.Population(ctx, protocol.Shards)
	check(t, err)
	var shard api.Shard
	check(t, c.client.Get(ctx, p.Keys[0], &shard))
	create := func(child client.Object) {
		check(t, controllerutil.SetControllerReference(&shard, child, scheme))
		check(t, c.client.Create(ctx, child))
	}
	wantError := func(text string) {
		t.Helper()
		if err := c.CheckChildren(ctx); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}

	wantError("is missing")
	children := desired.Children(&shard)
	for _, child := range children {
		create(child)
	}
	check(t, c.CheckChildren(ctx))

	extra := &corev1.ConfigMap{}
	extra.Namespace, extra.Name = shard.Namespace, "extra"
	create(extra)
	wantError("extra was not pruned")

	switch workload := children[5].(type) {
	case *appsv1.Deployment:
		workload.Spec.Template.Spec.Containers[0].Image = "wrong"
	case *appsv1.StatefulSet:
		workload.Spec.Template.Spec.Containers[0].Image = "wrong"
	}
	check(t, c.client.Update(ctx, children[5]))
	wantError("image:wrong")
}
