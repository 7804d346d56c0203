package scenario

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// The operator of "children", inside a framework that wraps the manager, cache, client and
// reconciler. Its wrappers pass on contexts of their own.
func init() {
	All["wrapped"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Options: func(o *ctrl.Options) {
			o.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
				inner, err := cache.New(config, options)
				return frameworkCache{inner}, err
			}
			o.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
				inner, err := client.New(config, options)
				return frameworkClient{inner}, err
			}
		},
		Setup: func(inner ctrl.Manager, _ string) error {
			mgr := frameworkManager{inner}
			if err := indexByOwner(mgr); err != nil {
				return err
			}
			return ctrl.NewControllerManagedBy(mgr).For(&widget{}).Owns(&corev1.ConfigMap{}).
				Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
					ctx, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					return parent{mgr.GetClient()}.Reconcile(ctx, req)
				}))
		},
		Change: changeFamily,
		Check:  checkFamily,
	}
}

type frameworkManager struct{ ctrl.Manager }

func (m frameworkManager) GetClient() client.Client {
	return client.WithFieldOwner(m.Manager.GetClient(), "framework")
}

type frameworkCache struct{ cache.Cache }

func (c frameworkCache) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return outside(context.TODO(), "a wrapper of the cache", c.Cache.List(context.TODO(), list, opts...))
}

type frameworkClient struct{ client.Client }

func (c frameworkClient) Create(_ context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.Client.Create(context.TODO(), obj, opts...)
}
