package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

type request struct {
	cluster string
	types.NamespacedName
}

// watchEachCluster makes a cluster.New for each member, and gives one controller a source in each.
// They must all be added before the manager starts.
func (o *operator) watchEachCluster(mgr ctrl.Manager) (clusters, error) {
	clients := map[string]client.Client{}
	pods, err := controller.NewTyped("pod", mgr, controller.TypedOptions[request]{
		Reconciler: reconcile.TypedFunc[request](func(ctx context.Context, req request) (ctrl.Result, error) {
			return o.read(ctx, req.cluster, clients[req.cluster], req.NamespacedName)
		}),
	})
	add := func(name string, config *rest.Config) error {
		member, err := cluster.New(config, func(options *cluster.Options) { seeOwnPods(name, options) })
		if err != nil {
			return err
		}
		clients[name] = member.GetClient()
		if err := mgr.Add(member); err != nil {
			return err
		}
		return pods.Watch(source.TypedKind(member.GetCache(), &corev1.Pod{},
			handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, pod *corev1.Pod) []request {
				return []request{{name, client.ObjectKeyFromObject(pod)}}
			})))
	}
	return clusters{add: add}, err
}
