package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
)

// A Widget owns a ConfigMap for each replica, which an index finds. Users tamper with them.
func init() {
	All["children"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			if err := indexByOwner(mgr); err != nil {
				return err
			}
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Owns(&corev1.ConfigMap{}).
				WithOptions(controller.Options{MaxConcurrentReconciles: 3}).Complete(parent{mgr.GetClient()})
		},
		Change: changeFamily,
		Check:  checkFamily,
	}
}

func indexByOwner(mgr ctrl.Manager) error {
	return mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.ConfigMap{}, "owner", func(obj client.Object) []string {
		if owner := metav1.GetControllerOf(obj); owner != nil {
			return []string{owner.Name}
		}
		return nil
	})
}

func childrenOf(w *widget) map[string]map[string]string {
	children := map[string]map[string]string{}
	for i := range w.Spec.Replicas {
		children[fmt.Sprintf("%s-%d", w.Name, i)] = map[string]string{"color": w.Spec.Color}
	}
	return children
}

type parent struct{ client.Client }

func (r parent) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	wanted := childrenOf(&w)
	for name, data := range wanted {
		child := &corev1.ConfigMap{ObjectMeta: named(w.Namespace, name)}
		if _, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
			child.Data = data
			return ctrl.SetControllerReference(&w, child, r.Scheme())
		}); err != nil {
			return ctrl.Result{}, err
		}
	}
	var owned corev1.ConfigMapList
	if err := r.List(ctx, &owned, client.InNamespace(w.Namespace), client.MatchingFields{"owner": w.Name}); err != nil {
		return ctrl.Result{}, err
	}
	for _, child := range owned.Items {
		if wanted[child.Name] == nil {
			if err := r.Delete(ctx, &child); client.IgnoreNotFound(err) != nil {
				return ctrl.Result{}, err
			}
		}
	}
	w.Status.Replicas, w.Status.ObservedGeneration = int32(len(owned.Items)), w.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &w)
}

func changeFamily(ctx context.Context, c client.Client, r *rand.Rand) error {
	child := &corev1.ConfigMap{ObjectMeta: named("", anyWidget(r)+"-0"), Data: map[string]string{"color": "tampered"}}
	switch r.IntN(6) {
	case 0:
		return client.IgnoreNotFound(c.Delete(ctx, child))
	case 1:
		return client.IgnoreNotFound(c.Patch(ctx, child, client.Merge))
	}
	return changeWidget(ctx, c, r)
}

func checkFamily(ctx context.Context, c client.Client) error {
	return eachWidget(ctx, c, func(w *widget, children map[string]map[string]string) error {
		return errors.Join(expectObjects(children, childrenOf(w)),
			expect("status.replicas", w.Status.Replicas, w.Spec.Replicas),
			expect("status.observedGeneration", w.Status.ObservedGeneration, w.Generation))
	})
}
