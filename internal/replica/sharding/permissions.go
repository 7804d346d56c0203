package sharding

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// checkPermissions tries each verb without effect. A missing one would otherwise show
// only when it is needed, perhaps as slots that stay with a dead replica. Any failure
// but a refusal is left to the requests that follow, which are retried.
func (g *Group) checkPermissions(ctx context.Context) error {
	ctx, cancel := g.request(ctx)
	defer cancel()
	leases, dryRun := g.config.Leases, []string{metav1.DryRunAll}
	probe := g.newLease(g.tableName+"-probe", reportAnnotation, "")
	selector := metav1.ListOptions{FieldSelector: "metadata.name=" + probe.Name}

	var refused []string
	var refusal error
	note := func(verb string, err error) {
		if apierrors.IsForbidden(err) {
			refused, refusal = append(refused, verb), err
		}
	}
	_, err := leases.Get(ctx, g.config.ElectionID, metav1.GetOptions{})
	note("get", err)
	_, err = leases.List(ctx, selector)
	note("list", err)
	w, err := leases.Watch(ctx, selector)
	if note("watch", err); err == nil {
		w.Stop()
	}
	_, err = leases.Create(ctx, probe, metav1.CreateOptions{DryRun: dryRun})
	note("create", err)
	_, err = leases.Update(ctx, probe, metav1.UpdateOptions{DryRun: dryRun})
	note("update", err)
	_, err = leases.Patch(ctx, probe.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: dryRun})
	note("patch", err)
	note("delete", leases.Delete(ctx, probe.Name, metav1.DeleteOptions{DryRun: dryRun}))

	if refusal == nil {
		return nil
	}
	return fmt.Errorf("sharding controller %q: grant %s on leases.coordination.k8s.io in the namespace %s: %w",
		g.config.Controller, strings.Join(refused, ", "), g.config.Namespace, refusal)
}
