package children_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/reconcile"
)

const finalizer = "example.com/children"

// registrar gives each ServiceAccount a ConfigMap in kube-public, and a ClusterRole.
type registrar struct{ client.Client }

func (r registrar) Reconcile(ctx context.Context, account *corev1.ServiceAccount) (ctrl.Result, error) {
	set := children.For(r.Client, account, &corev1.ConfigMap{}, &rbacv1.ClusterRole{})
	patch := client.MergeFrom(account.DeepCopy())
	if account.DeletionTimestamp != nil {
		// The set has named no child, so this deletes them all.
		if err := set.Prune(ctx); err != nil || !controllerutil.RemoveFinalizer(account, finalizer) {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, client.IgnoreNotFound(r.Patch(ctx, account, patch))
	}
	// The finalizer is stored first, so that no child can outlive its owner.
	if controllerutil.AddFinalizer(account, finalizer) {
		if err := r.Patch(ctx, account, patch); err != nil {
			return ctrl.Result{}, err
		}
	}
	name := "account-" + string(account.UID) // owners in two namespaces may have one name
	return ctrl.Result{}, set.Apply(ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-public", Name: name}, Data: map[string]string{"name": account.Name}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}},
	)
}

// Kubernetes doesn't collect a child that is in another namespace than its owner, or
// cluster-scoped while the owner is not. A finalizer makes those go with their owner.
func Example_finalizer() {
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	var options ctrl.Options
	options.Metrics.BindAddress = "0"
	mgr, err := ctrl.NewManager(config, options)
	runtime.Must(err)
	runtime.Must(ctrl.NewControllerManagedBy(mgr).Named("registrar").For(&corev1.ServiceAccount{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), registrar{mgr.GetClient()})))
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() {
		stop()
		runtime.Must(<-stopped)
	}()

	user, err := client.New(config, client.Options{})
	runtime.Must(err)
	exists := func(obj client.Object) bool {
		err := user.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		runtime.Must(client.IgnoreNotFound(err))
		return err == nil
	}
	await := func(holds func() bool) {
		runtime.Must(wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil }))
	}

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "ada"}}
	runtime.Must(user.Create(ctx, account))
	entry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-public", Name: "account-" + string(account.UID)}}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: entry.Name}}
	await(func() bool { return exists(role) })
	fmt.Println("with the account:", exists(entry), exists(role))

	runtime.Must(user.Delete(ctx, account))
	await(func() bool { return !exists(account) })
	fmt.Println("without it:", exists(entry), exists(role))
	// Output:
	// with the account: true true
	// without it: false false
}
