package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

// The benchmark leaves this file out of every contender but Vane.
func init() { newClusters = (*operator).inFleet }

func (o *operator) inFleet(mgr ctrl.Manager) (clusters, error) {
	f, err := fleet.New(mgr, fleet.Options{Cluster: func(options *cluster.Options) { seeOwnPods(options.Name, options) }})
	if err != nil {
		return clusters{}, err
	}
	err = ctrl.NewControllerManagedBy(mgr).InFleet(f).For(&corev1.Pod{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			return o.read(ctx, fleet.ClusterName(ctx), f.Client(), req.NamespacedName)
		}))
	return clusters{add: f.Add, remove: f.Remove}, err
}
