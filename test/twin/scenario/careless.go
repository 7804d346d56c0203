package scenario

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A reconciler takes any failed Get for a deleted object, and a failed List for a no. It
// returns the errors of its writes.
func init() {
	All["careless"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Complete(clerk{mgr.GetClient()})
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, _ map[string]map[string]string) error {
				return expect("status.message", w.Status.Message, w.Spec.Color+" is free")
			})
		},
	}
}

type clerk struct{ client.Client }

//nolint:nilerr // That is the point.
func (r clerk) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, nil
	}
	var claims corev1.ConfigMapList
	message := w.Spec.Color + " is taken"
	if r.List(ctx, &claims, client.MatchingLabels{"color": w.Spec.Color}) == nil && len(claims.Items) == 0 {
		message = w.Spec.Color + " is free"
	}
	if w.Status.Message == message {
		return ctrl.Result{}, nil
	}
	w.Status.Message = message
	return ctrl.Result{}, r.Status().Update(ctx, &w)
}
