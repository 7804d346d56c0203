package browser

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func TestAFailingWatchIsShownWithItsCauseUntilItMends(t *testing.T) {
	admin, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	config := testenv.User(t, "operator")
	tap := faultproxy.New(config)
	o := startIn(t, testenv.Namespace(t), config, ctrl.Options{})
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Complete(succeed))
	must(t, admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.named("settings")}))

	b := open(t, o.url)
	b.sees("The watch of ConfigMap is failing, so its cache can't be filled", "ConfigMap watch failing", "configmap Not started")
	b.looksRight("forbidden-overview")
	b.click("See the cache")
	b.sees("ConfigMap v1 Failing", `verbs: ["list", "watch"]}`, `User "operator" cannot`, "0 B 0 –")
	b.looksRight("forbidden-cache")

	role := &rbacv1.Role{ObjectMeta: o.named("reader"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}}}}
	must(t, errors.Join(admin.Create(t.Context(), role), admin.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: o.named("reader"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	})))
	b.sees("ConfigMap v1 Synced")
	b.click("Overview")
	b.sees("configmap OK")
	b.seesNo("is failing", "watch failing")

	// A watch that fails later leaves a cache that looks full.
	must(t, admin.Delete(t.Context(), role))
	testenv.Eventually(t, "the right is gone", func() bool {
		return o.GetAPIReader().List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(o.namespace)) != nil
	})
	tap.Cut()
	b.sees("The watch of ConfigMap is failing, so its cache may be stale", "configmap Watch failing", "Cached objects 1")
	b.looksRight("stale-overview")
}

func TestAnUndecodableObjectIsNamedUntilItIsMended(t *testing.T) {
	testenv.InstallCRD(t, testapi.CRD())
	o := startOperator(t, ctrl.Options{Scheme: testapi.Scheme()})
	must(t, ctrl.NewControllerManagedBy(o).For(&testapi.Widget{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		return ctrl.Result{}, o.GetClient().Get(ctx, req.NamespacedName, &testapi.Widget{})
	})))
	resize := func(size string) {
		bad := &unstructured.Unstructured{}
		must(t, bad.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"test.vane.dev/v1","kind":"Widget","metadata":{"namespace":%q,"name":"bad"},"spec":{"size":%q}}`, o.namespace, size)))
		must(t, o.GetClient().Apply(t.Context(), client.ApplyConfigurationFromUnstructured(bad), client.FieldOwner("the-user")))
	}
	must(t, o.GetClient().Create(t.Context(), &testapi.Widget{ObjectMeta: o.named("good")}))
	resize("huge")

	b := open(t, o.url)
	b.sees("1 Widget object can't be decoded", "/bad Failing")
	b.looksRight("undecodable-overview")
	b.click("See the cache")
	b.sees("Undecodable 1", "Widget test.vane.dev/v1 Synced", "/bad can't be decoded")
	b.seesNo("/good")
	b.looksRight("undecodable-cache")
	b.click("/bad")
	b.sees("Failed", "can't be decoded: field spec.size")
	b.seesNo("huge")
	b.looksRight("undecodable-timeline")

	resize("1Gi")
	b.click("Overview")
	b.sees("widget OK")
	b.seesNo("can't be decoded")
}

func TestATerminalErrorStaysInSightUntilAnEditMendsIt(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		var settings corev1.ConfigMap
		if err := o.GetClient().Get(ctx, req.NamespacedName, &settings); err != nil || settings.Data["region"] != "" {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, reconcile.TerminalError(errors.New("it names no region"))
	})))
	o.create(t, "settings")

	b := open(t, o.url)
	b.sees("Needs attention", "/settings Failing", "terminal error: it names no region", "configmap 1 failing")
	b.seesNo("Backing off")
	b.looksRight("terminal-overview")
	b.click("/settings")
	b.sees("Failed, with no retry", "Error terminal error: it names no region")
	b.seesNo("Backing off")
	b.looksRight("terminal-timeline")

	must(t, o.GetClient().Patch(t.Context(), &corev1.ConfigMap{ObjectMeta: o.named("settings")}, client.RawPatch(types.MergePatchType, []byte(`{"data":{"region":"eu"}}`))))
	b.sees("OK in controller configmap", "Succeeded", "Failed, with no retry")
	b.click("Overview")
	b.sees("configmap OK")
	b.seesNo("Needs attention")
}

func TestAFullHistoryForgetsTheOldestButNoFailure(t *testing.T) {
	const keys = 50_001
	o := startOperator(t, ctrl.Options{})
	name := func(i int) string { return fmt.Sprintf("site-%05d", i) }
	done := make(chan struct{})
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			for i := range keys {
				queue.Add(ctrl.Request{NamespacedName: types.NamespacedName{Namespace: o.namespace, Name: name(i)}})
			}
			return nil
		})).
		Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			switch req.Name {
			case name(0):
				return ctrl.Result{}, reconcile.TerminalError(errors.New("it names no region"))
			case name(keys - 1):
				close(done)
			}
			return ctrl.Result{}, nil
		})))
	<-done

	b := open(t, o.url)
	b.sees("50,001", "History holds 43,750 of at most 50,000 entries", "old entries make room", "/site-00000 Failing")
	b.looksRight("full-overview")
	b.click("/site-00000")
	b.sees("it names no region", "The history is full", "No run is remembered")
	b.looksRight("full-forgotten")
	do(b, chromedp.SendKeys(chromedp.CSS("#search"), name(keys-1)))
	b.click("/" + name(keys-1))
	b.sees("Succeeded")
}
