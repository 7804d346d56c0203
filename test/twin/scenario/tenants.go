package scenario

import (
	"context"
	"strconv"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// crowd is a namespace that has only keys, whose runs take time and make no request.
const crowd = "crowd"

// Each event of a Widget queues many keys of another namespace ahead of the Widget's own, so the twins
// run them in different orders.
func init() {
	All["tenants"] = Scenario{
		Resources: []string{"widgets"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).Named("tenants").
				Watches(&widget{}, handler.EnqueueRequestsFromMapFunc(behindACrowd)).
				Complete(usher{mgr.GetClient()})
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, _ map[string]map[string]string) error {
				return expect("status.message", w.Status.Message, w.Spec.Color+" has had its turn")
			})
		},
	}
}

func behindACrowd(_ context.Context, w client.Object) (requests []ctrl.Request) {
	for i := range 20 {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: crowd, Name: w.GetName() + strconv.Itoa(i)}})
	}
	return append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w)})
}

type usher struct{ client.Client }

func (r usher) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if req.Namespace == crowd {
		time.Sleep(5 * time.Millisecond)
		return ctrl.Result{}, nil
	}
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	message := w.Spec.Color + " has had its turn"
	if w.Status.Message == message {
		return ctrl.Result{}, nil
	}
	w.Status.Message = message
	return ctrl.Result{}, r.Status().Update(ctx, &w)
}
