package controllerutil_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/client/fake"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

func deployment(ns string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "d"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: selected},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: selected},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a:1"}}},
		},
	}}
}

func TestTheResultIsTrue(t *testing.T) {
	const created, updated, unchanged = controllerutil.OperationResultCreated, controllerutil.OperationResultUpdated, controllerutil.OperationResultNone
	withBoth(t, func(t *testing.T, converge converger, verb string) {
		admin, ns := setUp(t)
		check := func(what string, c client.Client, obj client.Object, want controllerutil.OperationResult, f func()) {
			t.Helper()
			got, err := converge(t.Context(), c, obj, func() error { f(); return nil })
			if err != nil || got != want {
				t.Errorf("%s: got %s, %v; want %s", what, got, err, want)
			}
		}
		d := deployment(ns)
		reset := func() { d.Spec = deployment(ns).Spec }
		check("new", admin, d, created, reset)
		check("defaults come back", admin, d, unchanged, reset)
		check("dry run of defaults", client.NewDryRunClient(admin), d, unchanged, reset)
		check("dry run", client.NewDryRunClient(admin), d, updated, func() { d.Spec.Paused = true })
		check("a field", admin, d, updated, func() { d.Spec.Replicas = new(int32(3)) })
		check("a default replaces a value", admin, d, updated, reset)
		if verb == "patch" {
			check("someone else's edit", admin, d, unchanged, func() {
				theirs := d.DeepCopy()
				theirs.Status.Replicas = 1
				must(t, admin.Status().Update(t.Context(), theirs))
				reset()
			})
			check("someone else's edit is undone", admin, d, updated, func() {
				theirs := d.DeepCopy()
				theirs.Spec.Replicas = new(int32(5))
				must(t, admin.Update(t.Context(), theirs))
				reset()
			})
		}

		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "s", Finalizers: []string{"test.vane.dev/hold"}}}
		set := func(value string) func() { return func() { secret.StringData = map[string]string{"k": value} } }
		check("new stringData", admin, secret, created, set("1"))
		check("the same stringData", admin, secret, unchanged, set("1"))
		check("other stringData", admin, secret, updated, set("2"))

		stripped := cached(t, testenv.Config(t), ns, cache.Options{DefaultTransform: func(obj any) (any, error) {
			obj.(*corev1.Secret).Data = nil
			return obj, nil
		}})
		check("what a transform hides", stripped, secret, unchanged, func() { secret.Data = map[string][]byte{"k": []byte("2")} })
		check("a change of that", stripped, secret, updated, func() { secret.Data = map[string][]byte{"k": []byte("3")} })
		lean := cached(t, testenv.Config(t), ns, cache.Options{DefaultTransform: func(obj any) (any, error) {
			obj.(client.Object).SetManagedFields(nil)
			return obj, nil
		}})
		check("dry run through a transform", client.NewDryRunClient(lean), d, updated, func() { d.Spec.Paused = true })

		must(t, admin.Delete(t.Context(), secret))
		check("the last finalizer", admin, secret, updated, func() { secret.Finalizers = nil })

		w := widget(ns, "w")
		inMemory := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&testapi.Widget{}).Build()
		check("new in the fake", inMemory, w, created, func() { w.Status.Phase = "New" })
		check("a field in the fake", inMemory, w, updated, func() { w.Spec.Color = "blue" })
		if verb == "update" {
			check("a dropped status in the fake", inMemory, w, unchanged, func() { w.Status.Phase = "Other" })
		}
	})
}
