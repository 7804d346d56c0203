package scenario

import (
	"context"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// A reconcile starts a worker for its Widget, which goes on with that reconcile's context.
// The worker reads and writes, gives up at the first failed read, and reports on a channel.
func init() {
	All["keptcontext"] = Scenario{
		Resources: []string{"widgets"},
		Setup: func(mgr ctrl.Manager, _ string) error {
			r := &foreman{Client: mgr.GetClient(), ended: make(chan event.GenericEvent)}
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).
				WatchesRawSource(source.Channel(r.ended, &handler.EnqueueRequestForObject{})).Complete(r)
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			return eachWidget(ctx, c, func(w *widget, _ map[string]map[string]string) error {
				return expect("status.message", w.Status.Message, w.Spec.Color)
			})
		},
	}
}

type foreman struct {
	client.Client
	workers sync.Map
	ended   chan event.GenericEvent
}

func (r *foreman) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.Get(ctx, req.NamespacedName, &widget{}); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if _, running := r.workers.LoadOrStore(req, nil); !running {
		go r.work(ctx, req)
	}
	return ctrl.Result{}, nil
}

func (r *foreman) work(ctx context.Context, req ctrl.Request) {
	for range time.Tick(300 * time.Millisecond) {
		var w widget
		if err := outside(ctx, "a goroutine of a finished reconcile", r.Get(ctx, req.NamespacedName, &w)); err != nil {
			if client.IgnoreNotFound(err) == nil {
				r.workers.Delete(req)
				r.ended <- event.GenericEvent{Object: &widget{ObjectMeta: named(req.Namespace, req.Name)}}
			}
			return
		}
		if w.Status.Message != w.Spec.Color {
			w.Status.Message = w.Spec.Color
			_ = r.Status().Update(ctx, &w) // the next tick tries again
		}
	}
}
