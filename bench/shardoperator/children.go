package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
)

// ownChildren is how controller-runtime keeps children: Owns for each kind, and
// CreateOrUpdate or an apply for each child.
func (o *operator) ownChildren() job {
	keep := o.createOrUpdate
	if o.settings.ServerSideApply {
		keep = o.apply
	}
	return job{
		watch: func(_ context.Context, _ ctrl.Manager, b *builder.Builder) error {
			for _, kind := range desired.Kinds() {
				b.Owns(kind)
			}
			return nil
		},
		reconcile: func(ctx context.Context, shard *api.Shard) error {
			for _, child := range desired.Children(shard) {
				if err := keep(ctx, shard, child); err != nil {
					return err
				}
			}
			return o.kept(shard, o.deleteOtherWorkload(ctx, shard))
		},
	}
}

// kept counts the Shard's version as progress, unless its reconcile has failed.
func (o *operator) kept(shard *api.Shard, err error) error {
	if err == nil {
		o.progress.Saw(client.ObjectKeyFromObject(shard), shard.ResourceVersion)
	}
	return err
}

func (o *operator) createOrUpdate(ctx context.Context, shard *api.Shard, child client.Object) error {
	have, mutate := desired.Mutation(child)
	_, err := ctrl.CreateOrUpdate(ctx, o.client, have, func() error {
		mutate()
		return ctrl.SetControllerReference(shard, have, o.scheme)
	})
	return err
}

func (o *operator) apply(ctx context.Context, shard *api.Shard, child client.Object) error {
	if err := ctrl.SetControllerReference(shard, child, o.scheme); err != nil {
		return err
	}
	gvk, err := o.client.GroupVersionKindFor(child)
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(child)
	if err != nil {
		return err
	}
	delete(fields, "status")
	u := &unstructured.Unstructured{Object: fields}
	u.SetGroupVersionKind(gvk)
	return o.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("shard"), client.ForceOwnership)
}

// deleteOtherWorkload prunes the one child that a Shard can stop needing. It asks the cache first.
func (o *operator) deleteOtherWorkload(ctx context.Context, shard *api.Shard) error {
	var other client.Object = &appsv1.StatefulSet{}
	if shard.Spec.Storage != nil {
		other = &appsv1.Deployment{}
	}
	err := o.client.Get(ctx, client.ObjectKeyFromObject(shard), other)
	if err == nil && metav1.IsControlledBy(other, shard) {
		err = o.client.Delete(ctx, other)
	}
	return client.IgnoreNotFound(err)
}
