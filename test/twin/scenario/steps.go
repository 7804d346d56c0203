package scenario

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A new Widget takes many steps, and each asks for the next with Requeue. Its back-off
// would come to an hour, but the event of each step wakes it first.
func init() {
	const steps = 20
	All["steps"] = Scenario{
		Resources: []string{"widgets"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				var w widget
				if err := mgr.GetClient().Get(ctx, req.NamespacedName, &w); err != nil || w.Status.Replicas == steps {
					return ctrl.Result{}, client.IgnoreNotFound(err)
				}
				w.Status.Replicas++
				return ctrl.Result{Requeue: true}, mgr.GetClient().Status().Update(ctx, &w)
			}))
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, _ map[string]map[string]string) error {
				return expect("status.replicas", w.Status.Replicas, steps)
			})
		},
	}
}
