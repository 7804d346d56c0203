package scenario

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Each Widget has a Secret that it doesn't own, and a finalizer that deletes it. The
// reconciler records an Event, and counts on being woken by its own write.
func init() {
	All["finalizer"] = Scenario{
		Resources: []string{"widgets", "secrets"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Complete(accountant{mgr.GetClient(), mgr})
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			var widgets widgetList
			var secrets corev1.SecretList
			if err := errors.Join(c.List(ctx, &widgets), c.List(ctx, &secrets)); err != nil {
				return err
			}
			got, want := map[string]map[string]string{}, map[string]map[string]string{}
			for _, w := range widgets.Items {
				if w.DeletionTimestamp != nil {
					return fmt.Errorf("%s is still terminating", w.Name)
				}
				want[w.Name] = map[string]string{"color": w.Spec.Color}
			}
			for _, s := range secrets.Items {
				got[s.Name] = map[string]string{"color": string(s.Data["color"])}
			}
			return expectObjects(got, want)
		},
	}
}

type accountant struct {
	client.Client
	mgr ctrl.Manager
}

func (r accountant) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	const finalizer = "test.vane.dev/account"
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	account := &corev1.Secret{ObjectMeta: named(w.Namespace, w.Name), Data: map[string][]byte{"color": []byte(w.Spec.Color)}}
	if w.DeletionTimestamp != nil {
		if err := r.Delete(ctx, account); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		r.mgr.GetEventRecorder("accountant").Eventf(&w, nil, corev1.EventTypeNormal, "Closed", "Delete", "closed the account")
		return ctrl.Result{}, client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := r.Get(ctx, req.NamespacedName, &w); err != nil || !controllerutil.RemoveFinalizer(&w, finalizer) {
				return err
			}
			return r.Update(ctx, &w)
		}))
	}
	if controllerutil.AddFinalizer(&w, finalizer) {
		return ctrl.Result{}, r.Update(ctx, &w)
	}
	if err := r.Update(ctx, account); client.IgnoreNotFound(err) != nil || err == nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.Create(ctx, account)
}
