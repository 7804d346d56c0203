package scenario

import (
	"context"
	"math/rand/v2"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// A Widget's status repeats the ConfigMap that is named after its color. A predicate and a map
// function connect the two, and drop their errors. The predicate reads a kind that nothing watches.
func init() {
	All["mapfunc"] = Scenario{
		Resources: []string{"widgets", "configmaps", "secrets"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			byColor := func(obj client.Object) []string { return []string{obj.(*widget).Spec.Color} }
			if err := mgr.GetFieldIndexer().IndexField(context.Background(), &widget{}, "color", byColor); err != nil {
				return err
			}
			r := painter{mgr.GetClient()}
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).
				Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.usersOf), builder.WithPredicates(predicate.NewPredicateFuncs(r.unpaused))).
				Complete(r)
		},
		Change: func(ctx context.Context, c client.Client, r *rand.Rand) error {
			if r.IntN(3) == 0 {
				return changeWidget(ctx, c, r)
			}
			return put(ctx, c, &corev1.ConfigMap{ObjectMeta: named("", pick(r, colors)), Data: map[string]string{"shade": strconv.Itoa(r.IntN(1000))}})
		},
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, _ map[string]map[string]string) error {
				shade, err := painter{c}.shadeOf(ctx, w)
				if err != nil {
					return err
				}
				return expect("status.message", w.Status.Message, shade)
			})
		},
	}
}

type painter struct{ client.Client }

func (r painter) unpaused(obj client.Object) bool {
	var pauses corev1.SecretList
	err := outside(context.TODO(), "a predicate", r.List(context.TODO(), &pauses, client.InNamespace(obj.GetNamespace()), client.HasLabels{"pause"}))
	return err == nil && len(pauses.Items) == 0
}

func (r painter) usersOf(ctx context.Context, paint client.Object) (requests []ctrl.Request) {
	var users widgetList
	_ = outside(ctx, "a map function", r.List(ctx, &users, client.MatchingFields{"color": paint.GetName()}))
	for _, w := range users.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&w)})
	}
	return requests
}

func (r painter) shadeOf(ctx context.Context, w *widget) (string, error) {
	var paint corev1.ConfigMap
	err := r.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: w.Spec.Color}, &paint)
	return w.Spec.Color + " " + paint.Data["shade"], client.IgnoreNotFound(err)
}

func (r painter) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var w widget
	if err := r.Get(ctx, req.NamespacedName, &w); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	shade, err := r.shadeOf(ctx, &w)
	if err != nil || w.Status.Message == shade {
		return ctrl.Result{}, err
	}
	before := w.DeepCopy()
	w.Status.Message = shade
	return ctrl.Result{}, r.Status().Patch(ctx, &w, client.MergeFrom(before))
}
