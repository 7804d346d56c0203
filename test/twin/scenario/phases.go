package scenario

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A state machine takes one step in each run, and the event of its status wakes it for the
// next. It drops Conflicts, since the newer version will wake it too, and polls in one phase.
func init() {
	All["phases"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Complete(reconcile.AsReconciler(mgr.GetClient(), stepper{mgr.GetClient()}))
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, children map[string]map[string]string) error {
				return errors.Join(expect("status.phase", w.Status.Phase, "Ready"),
					expect("status.replicas", w.Status.Replicas, w.Spec.Replicas),
					expect("the color of its ConfigMap", children[w.Name]["color"], w.Spec.Color))
			})
		},
	}
}

type stepper struct{ client.Client }

func (r stepper) Reconcile(ctx context.Context, w *widget) (ctrl.Result, error) {
	config := &corev1.ConfigMap{ObjectMeta: named(w.Namespace, w.Name), Data: map[string]string{"color": w.Spec.Color}}
	switch status := &w.Status; {
	case status.ObservedGeneration != w.Generation:
		status.ObservedGeneration, status.Phase, status.Replicas = w.Generation, "Clearing", 0
	case status.Phase == "Clearing":
		if err := r.Delete(ctx, config); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		status.Phase = "Creating"
	case status.Phase == "Creating":
		if err := errors.Join(ctrl.SetControllerReference(w, config, r.Scheme()), client.IgnoreAlreadyExists(r.Create(ctx, config))); err != nil {
			return ctrl.Result{}, err
		}
		status.Phase = "Waiting"
	case status.Phase == "Waiting":
		if err := r.Get(ctx, client.ObjectKeyFromObject(config), config); err != nil {
			return ctrl.Result{RequeueAfter: 300 * time.Millisecond}, nil //nolint:nilerr // It polls, whatever the cause.
		}
		status.Phase = "Scaling"
	case status.Phase == "Scaling" && status.Replicas < w.Spec.Replicas:
		status.Replicas++
	case status.Phase == "Scaling":
		status.Phase = "Ready"
	default:
		return ctrl.Result{}, nil
	}
	if err := r.Status().Update(ctx, w); !apierrors.IsConflict(err) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, nil
}
