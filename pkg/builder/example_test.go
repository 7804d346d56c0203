package builder_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startManager runs a manager for the namespace "default" of an empty local cluster.
func startManager() (_ ctrl.Manager, stop func()) {
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	options := ctrl.Options{Scheme: testapi.Scheme()}
	options.Cache.DefaultNamespaces = map[string]cache.Config{"default": {}}
	options.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(config, options)
	check(err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	return mgr, func() {
		cancel()
		check(<-stopped)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

// Each ServiceAccount gets a ConfigMap, which comes back when it is deleted.
func Example() {
	ctx := context.Background()
	mgr, stop := startManager()
	defer stop()
	c := mgr.GetClient()

	created := make(chan *corev1.ConfigMap)
	check(builder.ControllerManagedBy(mgr).
		Named("profiles").
		For(&corev1.ServiceAccount{}).
		Owns(&corev1.ConfigMap{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			var account corev1.ServiceAccount
			if err := c.Get(ctx, req.NamespacedName, &account); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			profile := &corev1.ConfigMap{ObjectMeta: named(account.Name + "-profile")}
			outcome, err := ctrl.CreateOrUpdate(ctx, c, profile, func() error {
				return ctrl.SetControllerReference(&account, profile, mgr.GetScheme())
			})
			if outcome == controllerutil.OperationResultCreated {
				created <- profile
			}
			return ctrl.Result{}, err
		})))

	check(c.Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("ada")}))
	profile := <-created
	fmt.Println("created", profile.Name)
	check(c.Delete(ctx, profile))
	fmt.Println("created", (<-created).Name, "again")

	// Output:
	// created ada-profile
	// created ada-profile again
}

// A ServiceAccount's reconcile reads a Secret, and so runs again when that appears.
func ExampleTypedBuilder_TrackReads() {
	mgr, stop := startManager()
	defer stop()
	c, said := mgr.GetClient(), make(chan string, 10)

	check(builder.ControllerManagedBy(mgr).
		For(&corev1.ServiceAccount{}).
		TrackReads().
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			var secret corev1.Secret
			err := c.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: req.Name + "-login"}, &secret)
			said <- fmt.Sprintf("%s logs in as %q", req.Name, secret.Data["user"])
			return ctrl.Result{}, client.IgnoreNotFound(err)
		})))

	ctx := context.Background()
	check(c.Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("shop")}))
	fmt.Println(<-said)
	check(c.Create(ctx, &corev1.Secret{ObjectMeta: named("shop-login"), StringData: map[string]string{"user": "ada"}}))
	fmt.Println(<-said)

	// Output:
	// shop logs in as ""
	// shop logs in as "ada"
}

// A controller runs before the CRD of one of its kinds is installed.
func Example_optional() {
	mgr, stop := startManager()
	defer stop()
	c, ran := mgr.GetClient(), make(chan string, 10)

	check(builder.ControllerManagedBy(mgr).
		For(&corev1.Secret{}).
		Watches(&testapi.Widget{}, &handler.EnqueueRequestForObject{}, builder.Optional).
		Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			ran <- req.Name
			return ctrl.Result{}, nil
		})))

	ctx := context.Background()
	check(c.Create(ctx, &corev1.Secret{ObjectMeta: named("a-secret")}))
	fmt.Println("without the CRD:", <-ran)
	_, err := envtest.InstallCRDs(mgr.GetConfig(), envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{testapi.CRD()}})
	check(err)
	check(c.Create(ctx, &testapi.Widget{ObjectMeta: named("a-widget")}))
	fmt.Println("with it:", <-ran)

	// Output:
	// without the CRD: a-secret
	// with it: a-widget
}

// Without the builder, a controller runs for as long as its caller likes.
func Example_unmanaged() {
	mgr, stop := startManager()
	defer stop()
	check(mgr.GetClient().Create(context.Background(), &corev1.Secret{ObjectMeta: named("token")}))

	for shift := range 2 {
		ctx, cancel := context.WithCancel(context.Background())
		c, err := controller.NewUnmanaged("audit", controller.Options{
			Reconciler: reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				fmt.Println("shift", shift, "saw", req.Name)
				cancel()
				return ctrl.Result{}, nil
			}),
		})
		check(err)
		check(c.Watch(source.Kind[client.Object](mgr.GetCache(), &corev1.Secret{}, &handler.EnqueueRequestForObject{})))
		check(c.Start(ctx))
	}

	// Output:
	// shift 0 saw token
	// shift 1 saw token
}
