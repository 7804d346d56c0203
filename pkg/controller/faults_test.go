package controller_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/controller/controllerutil"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// noting is a reconciler that notes the names that it is given.
type noting struct{ journal[string] }

func (n *noting) Reconcile(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
	n.add(req.Name)
	return reconcile.Result{}, nil
}

func (n *noting) await(t *testing.T, name string) {
	t.Helper()
	testenv.Eventually(t, "a reconcile of "+name, func() bool { return slices.Contains(n.all(), name) })
}

// restricted returns an operator whose account may read only ConfigMaps, and a way to grant more.
func restricted(t *testing.T) (o *operator, grant func(resource string)) {
	namespace := testenv.Namespace(t)
	o = newOperatorOn(t, testenv.User(t, namespace), testenv.Config(t), namespace)
	grant = func(resource string) {
		check(t, o.outsider.Create(t.Context(), &rbacv1.Role{ObjectMeta: o.meta(resource),
			Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"list", "watch"}}}}))
		check(t, o.outsider.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: o.meta(resource),
			RoleRef: rbacv1.RoleRef{Kind: "Role", Name: resource}, Subjects: []rbacv1.Subject{{Kind: "User", Name: namespace}}}))
	}
	grant("configmaps")
	return o, grant
}

func TestForbiddenKindHoldsUpOnlyItsControllerUntilGranted(t *testing.T) {
	o, grant := restricted(t)
	var configMaps, secrets noting
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.ConfigMap{}).Complete(&configMaps))
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name+"-secrets").For(&corev1.Secret{}).Complete(&secrets))
	check(t, o.outsider.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.meta("c")}))
	check(t, o.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: o.meta("s")}))
	background(t, o.Start)

	configMaps.await(t, "c")
	testenv.Eventually(t, "the cause in the log", func() bool { return len(o.book.containing("kind source: *v1.Secret")) > 1 })
	grant("secrets")
	secrets.await(t, "s")
}

func TestARunThatDropsTheErrorOfAReadIsRepeated(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		result reconcile.Result
		// writes makes the read fail because it must ask about a write, and not for its first list.
		writes bool
	}{"first list": {}, "with RequeueAfter": {result: reconcile.Result{RequeueAfter: time.Hour}}, "after a failed write": {writes: true}} {
		t.Run(name, func(t *testing.T) {
			config := testenv.Config(t)
			tap := faultproxy.New(config)
			o := newOperatorOn(t, config, testenv.Config(t), testenv.Namespace(t))
			check(t, o.outsider.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.meta("c")}))
			secret := &corev1.Secret{ObjectMeta: o.meta("s")}
			read := func(ctx context.Context) error {
				return client.IgnoreNotFound(o.GetClient().Get(ctx, client.ObjectKeyFromObject(secret), &corev1.Secret{}))
			}
			refuse := func(failure *apierrors.StatusError) {
				tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
					if strings.HasSuffix(req.URL.Path, "/secrets") {
						return faultproxy.Refuse(req, failure.ErrStatus)
					}
					return server.RoundTrip(req)
				})
			}
			var seen noting
			var trouble sync.Once
			check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.ConfigMap{}).
				Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
					trouble.Do(func() {
						if !c.writes {
							refuse(apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("not yet")))
						} else if read(ctx) == nil {
							refuse(apierrors.NewServiceUnavailable("down"))
							_ = o.GetClient().Create(ctx, secret)
						}
					})
					seen.add(fmt.Sprint("failed: ", read(ctx) != nil))
					return c.result, nil
				})))
			background(t, o.Start)
			seen.await(t, "failed: true")
			tap.Handle(nil)
			seen.await(t, "failed: false")
		})
	}
}

func TestManagerFailsWithTheCauseAfterCacheSyncTimeout(t *testing.T) {
	t.Parallel()
	o, _ := restricted(t)
	o.manage(o.GetConfig(), func(options *manager.Options) { options.Controller.CacheSyncTimeout = 2 * time.Second })
	// An early GetInformer starts the kind with the cache, so its failure is known
	// before the controller's time begins.
	_, err := o.GetCache().GetInformer(t.Context(), &corev1.Secret{})
	check(t, err)
	options := controller.Options{CacheSyncTimeout: time.Second}
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.Secret{}).WithOptions(options).Complete(&noting{}))
	err = o.Start(t.Context())
	wantError(t, err, o.name, "CacheSyncTimeout", "*v1.Secret")
	if !apierrors.IsForbidden(err) {
		t.Errorf("the cause is missing from %v", err)
	}
}

func TestWatchBeginsWhenItsKindIsInstalled(t *testing.T) {
	o := newOperator(t)
	late := &unstructured.Unstructured{}
	late.SetAPIVersion(o.name + ".vane.dev/v1")
	late.SetKind("Widget")
	var seen noting
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(late.DeepCopy()).Complete(&seen))
	background(t, o.Start)
	testenv.Eventually(t, "the cause in the log", func() bool { return len(o.book.containing("will keep trying")) > 0 })

	testenv.InstallCRD(t, testapi.CRDInGroup(o.name+".vane.dev"))
	late.SetNamespace(o.name)
	late.SetName("late")
	check(t, o.outsider.Create(t.Context(), late))
	seen.await(t, "late")
}

func TestUndecodableChildStillWakesItsOwner(t *testing.T) {
	o := newOperator(t)
	ctx, owner, child := t.Context(), &corev1.ConfigMap{ObjectMeta: o.meta("owner")}, &testapi.Widget{ObjectMeta: o.meta("child")}
	check(t, o.outsider.Create(ctx, owner))
	check(t, controllerutil.SetControllerReference(owner, child, o.GetScheme()))
	check(t, o.outsider.Create(ctx, child))

	var reads journal[error]
	sized := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.(*testapi.Widget).Spec.Size != nil })
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.ConfigMap{}).Owns(&testapi.Widget{}, builder.WithPredicates(sized)).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			reads.add(o.Get(ctx, client.ObjectKeyFromObject(child), &testapi.Widget{}))
			return reconcile.Result{}, nil
		})))
	background(t, o.Start)

	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(testapi.WidgetKind)
	raw.SetNamespace(o.name)
	raw.SetName("child")
	for i, size := range []string{"plenty", "1Gi"} {
		testenv.Eventually(t, "a run of the owner", func() bool { return len(reads.all()) == i+1 })
		check(t, o.outsider.Patch(ctx, raw, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"size":%q}}`, size))))
	}
	testenv.Eventually(t, "a run for the mended child", func() bool { return len(reads.all()) == 3 })
	got := reads.all()
	if _, typed := errors.AsType[*cache.UndecodableError](got[1]); got[0] != nil || !typed || got[2] != nil {
		t.Errorf("the three runs read %v", got)
	}
}

func TestInitialListIsNotStarvedByFreshWork(t *testing.T) {
	o := newOperator(t)
	for i := range 3 {
		check(t, o.outsider.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.meta(fmt.Sprint("old", i))}))
	}
	var order noting
	busy := source.Func(func(_ context.Context, q requests) error { q.Add(named("fresh1")); q.Add(named("fresh2")); return nil })
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).For(&corev1.ConfigMap{}).WatchesRawSource(busy).
		WithOptions(controller.Options{RateLimiter: noWait{}}).
		Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			if order.add(req.Name) < 30 && req.Namespace == "" {
				return reconcile.Result{}, errors.New("again")
			}
			return reconcile.Result{}, nil
		})))
	background(t, o.Start)
	testenv.Eventually(t, "thirty turns", func() bool { return len(order.all()) >= 30 })
	for i, name := range order.all()[:30] {
		if isOld := name[0] == 'o'; isOld != (i%10 == 9) {
			t.Fatalf("the turns went to %v", order.all())
		}
	}
}

type noWait struct{}

func (noWait) When(reconcile.Request) time.Duration { return 0 }
func (noWait) Forget(reconcile.Request)             {}
func (noWait) NumRequeues(reconcile.Request) int    { return 0 }

func TestMapFunctionThatPanicsLosesNoEvent(t *testing.T) {
	o := newOperator(t)
	var seen noting
	var calls atomic.Int32
	shaky := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if calls.Add(1) <= 3 {
			panic("the look-up failed")
		}
		return []reconcile.Request{named(obj.GetName())}
	})
	check(t, builder.ControllerManagedBy(o.Manager).Named(o.name).Watches(&corev1.Secret{}, shaky).Complete(&seen))
	background(t, o.Start)
	check(t, o.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: o.meta("s")}))
	seen.await(t, "s")
	if lines := o.book.containing("the look-up failed"); len(lines) != 3 {
		t.Errorf("logged %v", lines)
	}
}

// auditedCache counts the handlers on its informers.
type auditedCache struct {
	cache.Cache
	handlers atomic.Int32
}

type auditedInformer struct {
	cache.Informer
	handlers *atomic.Int32
}

func (c *auditedCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return auditedInformer{informer, &c.handlers}, err
}

func (i auditedInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers.Add(1)
	return i.Informer.AddEventHandler(h)
}

func (i auditedInformer) RemoveEventHandler(r toolscache.ResourceEventHandlerRegistration) error {
	i.handlers.Add(-1)
	return i.Informer.RemoveEventHandler(r)
}

func TestAThousandUnmanagedControllersLeaveNoHandler(t *testing.T) {
	o := newOperator(t)
	check(t, o.outsider.Create(t.Context(), &corev1.Secret{ObjectMeta: o.meta("s")}))
	background(t, o.Start)
	audited := &auditedCache{Cache: o.GetCache()}
	for range 1000 {
		ctx, stop := context.WithCancel(t.Context())
		var during int32
		c, err := controller.NewUnmanaged(o.name, controller.Options{
			Logger: (&logbook{}).logger(),
			Reconciler: reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
				during = audited.handlers.Load()
				stop()
				return reconcile.Result{}, nil
			}),
		})
		check(t, err)
		check(t, c.Watch(source.Kind[client.Object](audited, &corev1.Secret{}, &handler.EnqueueRequestForObject{})))
		check(t, c.Start(ctx))
		if after := audited.handlers.Load(); during != 1 || after != 0 {
			t.Fatalf("%d handlers while it ran, and %d afterwards", during, after)
		}
	}
}
