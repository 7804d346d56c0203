package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func TestCheckOwnersFindsAWrongStatusOrChild(t *testing.T) {
	ctx := t.Context()
	c, err := Start(ctx, t.TempDir(), Contents{})
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	owners, err := c.MakeOwners(ctx, Contents{Objects: 1, Seed: 1})
	check(t, err)
	var shard api.Shard
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: owners.workloads[0].Namespace, Name: owners.workloads[0].Name}
	check(t, c.client.Get(ctx, key, &shard))
	check(t, c.client.Get(ctx, key, &secret))
	wantError := func(text string) {
		t.Helper()
		if err := c.CheckOwners(ctx); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}

	wantError("ObservedGeneration:0")
	shard.Status.ObservedGeneration, shard.Status.ReadyReplicas = shard.Generation, *shard.Spec.Replicas
	check(t, c.client.Status().Update(ctx, &shard))
	wantError("Conditions:[]")
	meta.SetStatusCondition(&shard.Status.Conditions, desired.Available(&shard))
	check(t, c.client.Status().Update(ctx, &shard))
	wantError("is missing")
	for _, child := range desired.Serving(&shard, &secret) {
		check(t, controllerutil.SetControllerReference(&shard, child, scheme))
		check(t, c.client.Create(ctx, child))
	}
	check(t, c.CheckOwners(ctx))

	secret.Data["rotated"] = []byte("new")
	check(t, c.client.Update(ctx, &secret))
	wantError("checksum/credentials")
}
