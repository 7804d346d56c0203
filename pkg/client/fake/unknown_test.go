package fake_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

type object = map[string]any

func (b backend) newerWidget(name string) *unstructured.Unstructured {
	return b.unstructured(testapi.WidgetKind, name, object{"spec": object{"color": "red", "replicas": int64(2), "extra": "kept"}})
}

func TestTypedWritesKeepTheFieldsThatTheTypeLacks(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx, strict := t.Context(), client.WithFieldValidation(c, metav1.FieldValidationStrict)
		for name, write := range map[string]func(before, w *testapi.Widget) (main, status error){
			"update": func(_, w *testapi.Widget) (error, error) {
				edited := w.Status
				err := strict.Update(ctx, w)
				w.Status = edited
				return err, strict.Status().Update(ctx, w)
			},
			"patch": func(before, w *testapi.Widget) (error, error) {
				return strict.Patch(ctx, w.DeepCopy(), client.MergeFrom(before)), strict.Status().Patch(ctx, w, client.MergeFrom(before))
			},
		} {
			u := create(t, c, c.newerWidget(name))
			must(t, c.Status().Patch(ctx, u, merge(`{"status":{"phase":"New","extra":"kept","conditions":[
				{"type":"A","status":"True","extra":"a"},{"type":"B","status":"True","extra":"b"}]}}`)))
			before := stored(t, c, c.widget(name))
			w := before.DeepCopy()
			w.Spec.Color, w.Spec.Replicas, w.Status.Phase = "blue", 0, ""
			w.Status.Conditions = w.Status.Conditions[1:]
			w.Status.Conditions[0].Status = "False"
			main, status := write(before, w)
			must(t, main)
			must(t, status)

			u = stored(t, c, u)
			equal(t, u.Object["spec"].(object), object{"color": "blue", "extra": "kept"})
			got := u.Object["status"].(object)
			conditions := got["conditions"].([]any)
			equal(t, []any{got["phase"], got["extra"], len(conditions)}, []any{nil, "kept", 1})
			equal(t, []any{conditions[0].(object)["status"], conditions[0].(object)["extra"]}, []any{"False", "b"})

			delete(u.Object["spec"].(object), "extra")
			must(t, c.Update(ctx, u))
			equal(t, stored(t, c, u).Object["spec"].(object), object{"color": "blue"})
		}
	})
}

func TestABuiltInKindDropsUnknownFields(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		u := create(t, c, c.unstructured(corev1.SchemeGroupVersion.WithKind("ConfigMap"), "a", object{"extra": "dropped"}))
		equal(t, stored(t, c, u).Object["extra"], nil)
	})
}

func TestATrackerHoldsGoTypesWhileUnknownFieldsAreKept(t *testing.T) {
	t.Parallel()
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	seed, widgets := local.newerWidget("a"), testapi.GroupVersion.WithResource("widgets")
	c := on(newBuilder().WithObjectTracker(tracker).WithObjects(seed))
	held, err := tracker.Get(widgets, c.namespace, "a")
	must(t, err)
	held.(*testapi.Widget).Spec.Color = "blue"
	must(t, tracker.Update(widgets, held, c.namespace))

	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(testapi.GroupVersion.WithKind("WidgetList"))
	must(t, c.List(t.Context(), list))
	equal(t, list.Items[0].Object["spec"].(object), object{"color": "blue", "replicas": int64(2), "extra": "kept"})

	must(t, c.Delete(t.Context(), seed))
	create(t, c, c.widget("a"))
	equal(t, stored(t, c, seed).Object["spec"].(object), object{"color": "red"})
}
