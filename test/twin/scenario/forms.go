package scenario

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A generic operator applies unstructured children, watches only their metadata through a
// selector and a transform, and prunes them with DeleteAllOf.
func init() {
	All["forms"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Options: func(o *ctrl.Options) {
			o.Cache.DefaultTransform = cache.TransformStripManagedFields()
			o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: labels.SelectorFromSet(labels.Set{"managed": "true"})}}
		},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Owns(&corev1.ConfigMap{}, builder.OnlyMetadata).Complete(applier{mgr.GetClient()})
		},
		Change: changeFamily,
		Check:  checkFamily,
	}
}

type applier struct{ client.Client }

func (r applier) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	revision := fmt.Sprintf("%s.%d", w.UID, w.Generation)
	for name, data := range childrenOf(&w) {
		child := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"color": data["color"]},
			"metadata": map[string]any{"namespace": w.Namespace, "name": name},
		}}
		child.SetLabels(map[string]string{"managed": "true", "widget": w.Name, "revision": revision})
		if err := ctrl.SetControllerReference(&w, child, r.Scheme()); err != nil {
			return ctrl.Result{}, err
		}
		if err := r.Apply(ctx, client.ApplyConfigurationFromUnstructured(child), client.FieldOwner("applier"), client.ForceOwnership); err != nil {
			return ctrl.Result{}, err
		}
	}

	children := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	outdated, err := labels.Parse("widget=" + w.Name + ",revision!=" + revision)
	if err := errors.Join(err, r.List(ctx, children, client.MatchingLabels{"widget": w.Name})); err != nil {
		return ctrl.Result{}, err
	}
	if len(children.Items) > int(w.Spec.Replicas) {
		if err := r.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(w.Namespace), client.MatchingLabelsSelector{Selector: outdated}); err != nil {
			return ctrl.Result{}, err
		}
	}
	w.Status.Replicas, w.Status.ObservedGeneration = int32(len(children.Items)), w.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &w)
}
