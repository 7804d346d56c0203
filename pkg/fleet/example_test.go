package fleet_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/fleet"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// One reconciler serves the clusters that the program adds, and those of Cluster API's Secrets.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	utilruntime.Must(err)

	f, err := fleet.New(mgr, fleet.Options{Secrets: &fleet.Secrets{}})
	utilruntime.Must(err)
	utilruntime.Must(f.Add("eu-1", config)) // any cluster's config, at any time

	utilruntime.Must(ctrl.NewControllerManagedBy(mgr).InFleet(f).For(&corev1.ConfigMap{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			var settings corev1.ConfigMap
			if err := f.Client().Get(ctx, req.NamespacedName, &settings); err != nil { // in the request's cluster
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			if color := settings.Data["color"]; color != "" {
				fmt.Println(req, "in", fleet.ClusterName(ctx), "is", color)
				stop()
			}
			return ctrl.Result{}, nil
		})))

	utilruntime.Must(f.ClientFor("eu-1").Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings"},
		Data:       map[string]string{"color": "blue"},
	}))
	utilruntime.Must(mgr.Start(ctx))
	// Output: default/settings in eu-1 is blue
}
