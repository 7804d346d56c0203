package main

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	logf "github.com/vane/vane/pkg/log"
)

// withchildren.go replaces these two.
var (
	owned        = []client.Object{&appsv1.Deployment{}, &corev1.Service{}}
	keepChildren = (*reconciler).createOrUpdate
)

type reconciler struct{ client.Client }

func (r *reconciler) setupWithManager(mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).For(&api.Shard{}).Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(shardOf))
	for _, kind := range owned {
		b = b.Owns(kind)
	}
	return b.Complete(r)
}

func shardOf(_ context.Context, pod client.Object) []ctrl.Request {
	name, ok := pod.GetLabels()[desired.ShardLabel]
	if !ok {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: name}}}
}

// Reconcile keeps a Shard's Deployment and Service, and reports how many of its Pods are ready.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	activity.BeginReconcile()
	defer activity.EndReconcile()
	log := logf.FromContext(ctx)

	var shard api.Shard
	if err := r.Get(ctx, req.NamespacedName, &shard); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	log.Info("Reconciling", "generation", shard.Generation)

	var credentials corev1.Secret
	if err := r.Get(ctx, req.NamespacedName, &credentials); err != nil {
		return ctrl.Result{}, err
	}
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(shard.Namespace), client.MatchingLabels{desired.ShardLabel: shard.Name}); err != nil {
		return ctrl.Result{}, err
	}
	if err := keepChildren(r, ctx, &shard, desired.Serving(&shard, &credentials)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.updateStatus(ctx, &shard, pods.Items)
}

func (r *reconciler) createOrUpdate(ctx context.Context, shard *api.Shard, wanted []desired.Object) error {
	for _, want := range wanted {
		child, mutate := desired.Mutation(want)
		_, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
			mutate()
			return ctrl.SetControllerReference(shard, child, r.Scheme())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) updateStatus(ctx context.Context, shard *api.Shard, pods []corev1.Pod) error {
	var ready int32
	for i := range pods {
		if slices.ContainsFunc(pods[i].Status.Conditions, isReady) {
			ready++
		}
	}
	before := shard.DeepCopy()
	shard.Status.ObservedGeneration = shard.Generation
	shard.Status.ReadyReplicas = min(ready, *shard.Spec.Replicas) // a rollout has one more for a while
	meta.SetStatusCondition(&shard.Status.Conditions, desired.Available(shard))
	if equality.Semantic.DeepEqual(before.Status, shard.Status) {
		return nil
	}
	return r.Status().Patch(ctx, shard, client.MergeFrom(before))
}

func isReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}
