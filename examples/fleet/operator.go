package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
)

// greetMe is the label of the ConfigMaps that ask for a greeting.
var greetMe = labels.Set{"examples.vane.dev/greet": "true"}

// greeter is an ordinary reconciler. Its client acts in the cluster that the request came from.
type greeter struct{ client.Client }

func (r greeter) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var note corev1.ConfigMap
	if err := r.Get(ctx, req.NamespacedName, &note); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	greeting := "Hello " + note.Name + ", from " + fleet.ClusterName(ctx)
	if note.Data["greeting"] == greeting {
		return ctrl.Result{}, nil
	}
	note.Data = map[string]string{"greeting": greeting}
	return ctrl.Result{}, r.Update(ctx, &note)
}

// setUp runs the greeter in each cluster that is added to the fleet, or has a Secret of Cluster API's.
func setUp(mgr ctrl.Manager) (*fleet.Fleet, error) {
	f, err := fleet.New(mgr, fleet.Options{
		Secrets: &fleet.Secrets{},
		Cluster: func(o *cluster.Options) { o.Cache.DefaultLabelSelector = greetMe.AsSelector() },
	})
	if err != nil {
		return nil, err
	}
	return f, ctrl.NewControllerManagedBy(mgr).InFleet(f).For(&corev1.ConfigMap{}).Complete(greeter{f.Client()})
}
