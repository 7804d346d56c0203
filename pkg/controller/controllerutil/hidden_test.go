package controllerutil_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

var selected = labels.Set{"app": "ours"}

// account returns the configuration of a user who may do only this in ns.
func account(t *testing.T, admin client.Client, ns string, rules ...rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	name := metav1.ObjectMeta{Namespace: ns, Name: "operator"}
	must(t, admin.Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: rules}))
	must(t, admin.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: name, Subjects: []rbacv1.Subject{{Kind: "User", Name: ns}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name},
	}))
	config := testenv.User(t, ns)
	c := connect(t, config)
	testenv.Eventually(t, "the Role", func() bool { return c.List(t.Context(), &testapi.WidgetList{}, client.InNamespace(ns)) == nil })
	return config
}

func allow(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"", testapi.GroupVersion.Group}, Resources: []string{resource}, Verbs: verbs}
}

// cached returns a client that reads ns through a wrapped cache, and is itself wrapped.
func cached(t *testing.T, config *rest.Config, ns string, options cache.Options) client.Client {
	t.Helper()
	options.Scheme, options.DefaultNamespaces = scheme, map[string]cache.Config{ns: {}}
	objects, err := cache.New(config, options)
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = objects.Start(t.Context()) })
	t.Cleanup(running.Wait)
	objects.WaitForCacheSync(t.Context())
	c, err := client.New(config, client.Options{Scheme: scheme, Cache: &client.CacheOptions{Reader: struct{ client.Reader }{objects}}})
	must(t, err)
	return struct{ client.Client }{c}
}

func ownedBy(uid types.UID, controller bool) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "parent", UID: uid, Controller: &controller}
}

func TestAChildThatTheSelectorHides(t *testing.T) {
	type owners = []metav1.OwnerReference
	ours, shared := ownedBy("1", true), ownedBy("1", false)
	withBoth(t, func(t *testing.T, converge converger, verb string) {
		admin, ns := setUp(t)
		config := account(t, admin, ns, allow("widgets", "list", "watch", "create", verb))
		c := cached(t, config, ns, cache.Options{DefaultLabelSelector: selected.AsSelector()})
		for name, test := range map[string]struct {
			stored, wanted owners
			labelOutside   bool
			refusal        string
		}{
			"controlled":       {stored: owners{ours}, wanted: owners{ours}},
			"owned":            {stored: owners{shared}, wanted: owners{shared}},
			"labelled-outside": {stored: owners{ours}, wanted: owners{ours}, labelOutside: true},
			"predecessors":     {stored: owners{ownedBy("0", true)}, wanted: owners{ours}, refusal: "its controller is ConfigMap parent with UID 0"},
			"taken-over":       {stored: owners{shared, ownedBy("2", true)}, wanted: owners{shared}, refusal: "with UID 2"},
			"unowned":          {wanted: owners{ours}, refusal: "none of the owners"},
			"anonymous":        {refusal: "sets no owner"},
		} {
			t.Run(name, func(t *testing.T) {
				old := widget(ns, name)
				old.OwnerReferences, old.Labels, old.Spec.Replicas = test.stored, labels.Set{"team": "red"}, 7
				must(t, admin.Create(t.Context(), old))
				must(t, admin.Patch(t.Context(), old, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"extra":"kept"}}`))))
				run := func() (controllerutil.OperationResult, error) {
					w := widget(ns, name)
					if test.labelOutside {
						w.Labels = selected
					}
					return converge(t.Context(), c, w, func() error {
						if !test.labelOutside {
							w.Labels = labels.Merge(w.Labels, selected)
						}
						w.OwnerReferences, w.Spec.Color = test.wanted, "blue"
						return nil
					})
				}
				result, err := run()
				if test.refusal != "" {
					if !apierrors.IsAlreadyExists(err) || !strings.Contains(err.Error(), `label selector "app=ours" hides it`) || !strings.Contains(err.Error(), test.refusal) {
						t.Errorf("got the error %v", err)
					}
					equal(t, result, controllerutil.OperationResultNone)
					equal(t, stored(t, admin, old), old)
					return
				}
				must(t, err)
				equal(t, result, controllerutil.OperationResultUpdated)
				repaired := stored(t, c, old)
				equal(t, repaired.Labels, map[string]string{"app": "ours", "team": "red"})
				equal(t, repaired.Spec, testapi.WidgetSpec{Color: "blue", Replicas: 7})
				equal(t, whole(t, admin, old).Object["spec"].(map[string]any)["extra"], "kept")
				result, err = run()
				must(t, err)
				equal(t, result, controllerutil.OperationResultNone)
			})
		}
	})
}

func TestAChildThatAFieldSelectorHides(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		admin, ns := setUp(t)
		c := cached(t, testenv.Config(t), ns, cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("spec.color", "blue")})
		for name, owner := range map[string]types.UID{"ours": "1", "theirs": "2"} {
			w := widget(ns, name)
			w.OwnerReferences = []metav1.OwnerReference{ownedBy(owner, true)}
			must(t, admin.Create(t.Context(), w))
			w = widget(ns, name)
			_, err := converge(t.Context(), c, w, func() error {
				w.OwnerReferences, w.Spec.Color = []metav1.OwnerReference{ownedBy("1", true)}, "blue"
				return nil
			})
			if name == "ours" {
				must(t, err)
				equal(t, stored(t, c, w).Spec.Color, "blue")
			} else if !apierrors.IsAlreadyExists(err) || !strings.Contains(err.Error(), `field selector "spec.color=blue"`) {
				t.Errorf("got the error %v", err)
			}
		}
	})
}

func TestTheSelectorIsNotBlamedForALateEvent(t *testing.T) {
	t.Parallel()
	for _, selector := range []labels.Selector{nil, selected.AsSelector()} {
		admin, ns := setUp(t)
		config := testenv.Config(t)
		tap := faultproxy.New(config)
		c := cached(t, config, ns, cache.Options{DefaultLabelSelector: selector})
		must(t, c.List(t.Context(), &corev1.ConfigMapList{}))
		testenv.Eventually(t, "the watch", func() bool { return tap.OpenWatches() == 1 })
		release := tap.Hold()
		child := func() *corev1.ConfigMap {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "a", Labels: selected}}
		}
		must(t, admin.Create(t.Context(), child()))
		run := func(ctx context.Context) error {
			_, err := controllerutil.CreateOrUpdate(ctx, c, child(), nil)
			return err
		}
		_, err := c.IsObjectNamespaced(child())
		must(t, err)
		sent := len(tap.Requests())
		if err := run(t.Context()); !apierrors.IsAlreadyExists(err) || strings.Contains(err.Error(), "selector") {
			t.Errorf("got the error %v", err)
		}
		if selector == nil {
			equal(t, methods(tap, sent), []string{http.MethodPost})
		}
		release()
		testenv.Eventually(t, "the event", func() bool { return run(t.Context()) == nil })
	}
}

func TestAHiddenChildHoldsWhatItsCreateAsksFor(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		admin, ns := setUp(t)
		c := cached(t, testenv.Config(t), ns, cache.Options{DefaultLabelSelector: selected.AsSelector()})
		meta := metav1.ObjectMeta{Namespace: ns, Name: "a", OwnerReferences: []metav1.OwnerReference{ownedBy("1", true)}}
		service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}}}
		must(t, admin.Create(t.Context(), service))
		must(t, admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}))

		full := corev1.ResourceList{corev1.ResourceConfigMaps: resource.MustParse("1")}
		quota := &corev1.ResourceQuota{ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: full}}
		must(t, admin.Create(t.Context(), quota))
		quota.Status = corev1.ResourceQuotaStatus{Hard: full, Used: full}
		must(t, admin.Status().Update(t.Context(), quota))
		other := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "other"}}
		testenv.Eventually(t, "the quota", func() bool {
			return apierrors.IsForbidden(admin.Create(t.Context(), other.DeepCopy(), client.DryRunAll))
		})

		samePort := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Type: service.Spec.Type, Ports: service.Spec.Ports}}
		for _, child := range []client.Object{samePort, &corev1.ConfigMap{ObjectMeta: meta}} {
			result, err := converge(t.Context(), c, child, func() error { child.SetLabels(selected); return nil })
			if err != nil || result != controllerutil.OperationResultUpdated {
				t.Errorf("%T: got %s, %v", child, result, err)
			}
		}
		if _, err := converge(t.Context(), c, other, nil); !apierrors.IsForbidden(err) || strings.Contains(err.Error(), "selector") {
			t.Errorf("got the error %v", err)
		}
	})
}

// strictClient has only the methods that controller-runtime's helpers call, like a mock that expects no others.
type strictClient struct {
	client.Client
	calls []string
}

func (c *strictClient) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	c.calls = append(c.calls, "Get")
	return apierrors.NewNotFound(corev1.Resource("configmaps"), key.Name)
}

func (c *strictClient) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	c.calls = append(c.calls, "Create")
	return apierrors.NewAlreadyExists(corev1.Resource("configmaps"), obj.GetName())
}

func TestWithoutASelectorAFailedCreateIsTheLastCall(t *testing.T) {
	withBoth(t, func(t *testing.T, converge converger, _ string) {
		c := &strictClient{}
		if _, err := converge(t.Context(), c, widget("shop", "w"), nil); !apierrors.IsAlreadyExists(err) {
			t.Errorf("got %v", err)
		}
		equal(t, c.calls, []string{"Get", "Create"})
	})
}
