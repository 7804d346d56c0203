// Package controller reconciles Websites.
package controller

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ctrl "github.com/vane/vane"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/reconcile"
)

// +kubebuilder:rbac:groups=examples.vane.dev,resources=websites,verbs=list;watch;patch
// +kubebuilder:rbac:groups=examples.vane.dev,resources=websites/status,verbs=patch
// +kubebuilder:rbac:groups=examples.vane.dev,resources=websites/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=configmaps;services,verbs=list;watch;create;patch

// CacheOptions are for the manager. With them it caches only the ConfigMaps that sites read.
func CacheOptions() cache.Options {
	return cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {ByName: true}}}
}

// Setup adds the Website controller to mgr, whose scheme must know Website.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{client.WithFieldOwner(mgr.GetClient(), "website-operator")}
	return ctrl.NewControllerManagedBy(mgr).
		For(&websitev1.Website{}).
		TrackReads(). // a site also runs when its content or the directory changes
		Complete(reconcile.AsReconciler(r.Client, r))
}

type reconciler struct{ client.Client }

// Reconcile brings one site to the state that it asks for, and reports how far it got.
func (r *reconciler) Reconcile(ctx context.Context, site *websitev1.Website) (ctrl.Result, error) {
	if site.DeletionTimestamp != nil {
		return ctrl.Result{}, r.unlist(ctx, site)
	}
	if err := r.list(ctx, site); err != nil {
		return ctrl.Result{}, err
	}

	before := site.DeepCopy()
	err := r.serve(ctx, site)
	if err != nil {
		setCondition(site, websitev1.Ready, metav1.ConditionFalse, "Failed", err.Error())
	}
	if !equality.Semantic.DeepEqual(before.Status, site.Status) {
		err = errors.Join(err, client.IgnoreNotFound(r.Status().Patch(ctx, site, client.MergeFrom(before))))
	}
	return ctrl.Result{}, err
}

// serve applies the site's children, and notes their state in its status.
func (r *reconciler) serve(ctx context.Context, site *websitev1.Website) error {
	var content corev1.ConfigMap
	err := r.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Spec.Content}, &content)
	if apierrors.IsNotFound(err) {
		// Nothing to retry: this read is tracked, so its arrival wakes the site.
		message := fmt.Sprintf("ConfigMap %q does not exist", site.Spec.Content)
		setCondition(site, websitev1.ContentFound, metav1.ConditionFalse, "NotFound", message)
		setCondition(site, websitev1.Ready, metav1.ConditionFalse, "NoContent", message)
		return nil
	}
	if err != nil {
		return err
	}
	revision := revisionOf(&content)
	setCondition(site, websitev1.ContentFound, metav1.ConditionTrue, "Found", "The content is at revision "+revision)

	deployment, service := deploymentFor(site, revision), serviceFor(site)
	if err := children.For(r.Client, site, &appsv1.Deployment{}, &corev1.Service{}).Apply(ctx, deployment, service); err != nil {
		return err
	}
	site.Status.URL = urlOf(site)

	if !rolledOut(deployment) {
		setCondition(site, websitev1.Ready, metav1.ConditionFalse, "RollingOut", "Waiting for the Pods of revision "+revision)
		return nil
	}
	site.Status.Revision = revision
	setCondition(site, websitev1.Ready, metav1.ConditionTrue, "Serving", "Every Pod serves revision "+revision)
	return nil
}

func setCondition(site *websitev1.Website, condition string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&site.Status.Conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: message, ObservedGeneration: site.Generation,
	})
}
