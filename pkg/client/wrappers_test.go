package client_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

// changes returns each way to change the Widget w, by name.
func changes(t *testing.T, c client.Client, w *testapi.Widget) map[string]func() error {
	ctx := t.Context()
	changed := w.DeepCopy()
	changed.Spec.Tags, changed.Status.Phase = []string{"changed"}, "changed"
	u := untyped(testapi.WidgetKind, w.Namespace, w.Name)
	u.Object["spec"], u.Object["status"] = map[string]any{"extra": "changed"}, map[string]any{"phase": "changed"}
	return map[string]func() error{
		"Update":        func() error { return c.Update(ctx, changed.DeepCopy()) },
		"Patch":         func() error { return c.Patch(ctx, changed.DeepCopy(), client.MergeFrom(w)) },
		"Apply":         func() error { return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(u.DeepCopy())) },
		"Status Update": func() error { return c.Status().Update(ctx, changed.DeepCopy()) },
		"Status Patch":  func() error { return c.SubResource("status").Patch(ctx, changed.DeepCopy(), client.MergeFrom(w)) },
		"Status Apply":  func() error { return c.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(u.DeepCopy())) },
	}
}

func TestADryRunClientStoresNothing(t *testing.T) {
	t.Parallel()
	live, ns := setUp(t)
	w := createWidget(t, live, ns, "w")
	for _, c := range []client.Client{
		client.NewDryRunClient(client.WithFieldOwner(live, "test")),
		connect(t, testenv.Config(t), client.Options{DryRun: new(true), FieldOwner: "test"}),
	} {
		for _, change := range changes(t, c, w) {
			must(t, change())
		}
		must(t, c.Create(t.Context(), &testapi.Widget{ObjectMeta: named(ns, "new")}, &client.CreateOptions{DryRun: []string{}}))
		must(t, c.Delete(t.Context(), w))
		must(t, c.DeleteAllOf(t.Context(), w, client.InNamespace(ns)))
		equal(t, "widgets", listed(t, c, &testapi.WidgetList{}, client.InNamespace(ns)), "w")
		equal(t, "the widget", stored(t, c, w), w)
	}
}

func TestTheDefaultFieldOwnerYieldsToTheCalls(t *testing.T) {
	t.Parallel()
	live, ns := setUp(t)
	c := client.WithFieldOwner(live, "default")
	for name := range changes(t, c, &testapi.Widget{}) {
		w := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: ns, GenerateName: "w"}, Spec: testapi.WidgetSpec{Color: "red"}}
		must(t, c.Create(t.Context(), w, client.FieldOwner("creator")))
		must(t, changes(t, c, w)[name]())
		equal(t, "managers after "+name, slices.Sorted(slices.Values(managers(stored(t, c, w)))), []string{"creator", "default"})
	}
}

func TestTheDefaultFieldValidationYieldsToTheCalls(t *testing.T) {
	t.Parallel()
	live, ns := setUp(t)
	w := createWidget(t, live, ns, "w")
	typo := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phaze":"x"}}`))
	for _, c := range []client.Client{
		client.WithFieldValidation(live, metav1.FieldValidationStrict),
		connect(t, testenv.Config(t), client.Options{FieldValidation: metav1.FieldValidationStrict}),
	} {
		u := untyped(testapi.WidgetKind, ns, "new")
		u.Object["spek"] = true
		fails(t, c.Create(t.Context(), u), apierrors.IsBadRequest)
		mentions(t, c.Status().Patch(t.Context(), w, typo), "phaze")
		must(t, c.Status().Patch(t.Context(), w, typo, client.FieldValidation(metav1.FieldValidationIgnore)))
	}
}

func TestANamespacedClientStaysInItsNamespace(t *testing.T) {
	t.Parallel()
	live, ns := setUp(t)
	ctx, other := t.Context(), testenv.Namespace(t)
	c := client.NewNamespacedClient(client.WithFieldOwner(live, "test"), ns)
	outside := createWidget(t, live, other, "outside")

	equal(t, "a created object's namespace", createWidget(t, c, "", "inside").Namespace, ns)
	must(t, c.Get(ctx, client.ObjectKey{Name: "inside"}, &testapi.Widget{}))
	must(t, c.Apply(ctx, corev1ac.ConfigMap("typed", "")))
	must(t, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(untyped(configMapKind, "", "untyped"))))
	equal(t, "applied", listed(t, c, &corev1.ConfigMapList{}), "typed untyped")
	equal(t, "widgets", listed(t, c, &testapi.WidgetList{}, client.InNamespace(other)), "inside")

	for _, change := range changes(t, c, outside) {
		mentions(t, change(), "confined")
	}
	mentions(t, c.Get(ctx, client.ObjectKeyFromObject(outside), &testapi.Widget{}), "confined")
	mentions(t, c.SubResource("status").Get(ctx, outside, &testapi.Widget{}), "confined")
	mentions(t, c.Create(ctx, &testapi.Widget{ObjectMeta: named(other, "new")}), "confined")
	mentions(t, c.Delete(ctx, outside), "confined")
	must(t, c.DeleteAllOf(ctx, outside, client.InNamespace(other)))
	equal(t, "the object outside", stored(t, live, outside), outside)
	equal(t, "widgets after a delete in another namespace", listed(t, c, &testapi.WidgetList{}), "inside")

	role := &rbacv1.ClusterRole{ObjectMeta: named("", ns)}
	must(t, c.Create(ctx, role))
	equal(t, "cluster roles", listed(t, c, &rbacv1.ClusterRoleList{}, client.MatchingFields{"metadata.name": ns}), ns)
}
