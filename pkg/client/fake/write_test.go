package fake_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func TestCreateNeedsAFreeName(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		create(t, c, c.widget("a"))
		refused(t, c.Create(t.Context(), c.widget("a")), metav1.StatusReasonAlreadyExists)
		refused(t, c.Create(t.Context(), c.widget("")), metav1.StatusReasonInvalid)

		w := c.widget("")
		w.GenerateName = strings.Repeat("x", 70)
		w.DeletionTimestamp = new(metav1.Now())
		equal(t, len(create(t, c, w).Name), 63)
		equal(t, stored(t, c, w).DeletionTimestamp, nil)
	})
}

func TestUpdateNeedsTheCurrentVersion(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		stale := w.DeepCopy()
		w.Spec.Color = "blue"
		must(t, c.Update(t.Context(), w))
		equal(t, stored(t, c, w), w)
		refused(t, c.Update(t.Context(), stale), metav1.StatusReasonConflict)

		stale.Name, stale.UID = "b", ""
		refused(t, c.Update(t.Context(), stale), metav1.StatusReasonNotFound)
	})
}

func TestSomeBuiltInKindsUpdateWithoutAVersion(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		create(t, c, c.configMap("a"))
		cm := &corev1.ConfigMap{ObjectMeta: c.meta("a")}
		must(t, c.Update(t.Context(), cm))
		equal(t, stored(t, c, cm).Data, nil)

		limits := &corev1.LimitRange{ObjectMeta: c.meta("new")}
		must(t, c.Update(t.Context(), limits))
		equal(t, stored(t, c, limits).ResourceVersion, limits.ResourceVersion)
	})
}

func TestEachPatchTypeMergesItsOwnWay(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		d := create(t, c, c.deployment("a"))
		images := func() (all []string) {
			for _, container := range d.Spec.Template.Spec.Containers {
				all = append(all, container.Image)
			}
			return all
		}
		const onlyB = `{"spec":{"template":{"spec":{"containers":[{"name":"b","image":"b:2"}]}}}}`
		must(t, c.Patch(t.Context(), d, client.RawPatch(types.StrategicMergePatchType, []byte(onlyB))))
		equal(t, images(), []string{"a:1", "b:2"})
		must(t, c.Patch(t.Context(), d, merge(onlyB)))
		equal(t, images(), []string{"b:2"})
		must(t, c.Patch(t.Context(), d, client.RawPatch(types.JSONPatchType,
			[]byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"b:3"}]`))))
		equal(t, images(), []string{"b:3"})
	})
}

func TestPatchIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		stale := w.DeepCopy()
		must(t, c.Patch(t.Context(), w, merge(`{"spec":{"color":"blue"}}`)))

		locked := client.MergeFromWithOptions(stale.DeepCopy(), client.MergeFromWithOptimisticLock{})
		refused(t, c.Patch(t.Context(), stale, locked), metav1.StatusReasonConflict)
		refused(t, c.Patch(t.Context(), c.widget("b"), merge(`{}`)), metav1.StatusReasonNotFound)
		refused(t, c.Patch(t.Context(), w, merge(`{`)), metav1.StatusReasonBadRequest)
		refused(t, c.Patch(t.Context(), w, merge(`{"metadata":{"name":"b"}}`)), metav1.StatusReasonBadRequest)
		refused(t, c.Patch(t.Context(), w, merge(`{}`), client.ForceOwnership), metav1.StatusReasonInvalid)
		refused(t, c.Patch(t.Context(), w, merge(`{"metadata":{"deletionTimestamp":"2020-01-01T00:00:00Z"}}`)), metav1.StatusReasonInvalid)
	})
}

func TestUnknownFieldsAreDroppedUnlessValidationIsStrict(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		u := c.unstructured(testapi.WidgetKind, "a", map[string]any{"spec": map[string]any{"color": "red", "shade": "dark"}})
		refused(t, c.Create(t.Context(), u, client.FieldValidation(metav1.FieldValidationStrict)), metav1.StatusReasonBadRequest)
		must(t, c.Create(t.Context(), u, client.FieldValidation(metav1.FieldValidationIgnore)))
		equal[any](t, stored(t, c, u).Object["spec"], map[string]any{"color": "red"})
	})
}

func TestDryRunChangesNothing(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := create(t, c, c.widget("a"))
		edited := w.DeepCopy()
		edited.Spec.Color, edited.Status.Phase = "blue", "Ready"
		ctx, dry := t.Context(), client.NewDryRunClient(c)
		must(t, dry.Create(ctx, c.widget("b")))
		must(t, dry.Update(ctx, edited.DeepCopy()))
		must(t, dry.Status().Update(ctx, edited.DeepCopy()))
		must(t, dry.Patch(ctx, edited.DeepCopy(), client.MergeFrom(w)))
		must(t, dry.Apply(ctx, client.ApplyConfigurationFromUnstructured(c.unstructured(testapi.WidgetKind, "c", nil)), alice))
		must(t, dry.Delete(ctx, w.DeepCopy()))
		must(t, dry.DeleteAllOf(ctx, &testapi.Widget{}, client.InNamespace(c.namespace)))
		equal(t, widgetNames(t, c), []string{"a"})
		equal(t, stored(t, c, w), w)
	})
}

func TestFinalizersHoldAnObjectUntilTheLastIsRemoved(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		for name, release := range map[string]func(*testapi.Widget) error{
			"update": func(w *testapi.Widget) error { w.Finalizers = nil; return c.Update(t.Context(), w) },
			"patch": func(w *testapi.Widget) error {
				return c.Patch(t.Context(), w, merge(`{"metadata":{"finalizers":null}}`))
			},
		} {
			w := c.widget(name)
			w.Finalizers = []string{hold}
			must(t, c.Delete(t.Context(), create(t, c, w)))
			w = stored(t, c, w)
			equal(t, w.DeletionTimestamp.IsZero(), false)
			must(t, release(w))
			gone(t, c, w)
		}
	})
}

func TestDeleteChecksPreconditions(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		w := c.widget("a")
		w.UID = "replaced-by-a-server"
		create(t, c, w)
		refused(t, c.Delete(t.Context(), w, client.Preconditions{ResourceVersion: new("7")}), metav1.StatusReasonConflict)
		refused(t, c.Delete(t.Context(), w, client.Preconditions{UID: new(types.UID("other"))}), metav1.StatusReasonConflict)
		must(t, c.Delete(t.Context(), w, client.Preconditions{UID: &w.UID, ResourceVersion: &w.ResourceVersion}))
		refused(t, c.Delete(t.Context(), w), metav1.StatusReasonNotFound)
	})
}

func TestDeleteAllOfSparesWhatItDoesNotSelect(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		for _, name := range []string{"a", "b", "c", "held"} {
			w := c.widget(name)
			w.Labels = map[string]string{name: "yes"}
			if name == "held" {
				w.Finalizers = []string{hold}
			}
			create(t, c, w)
		}
		here := client.InNamespace(c.namespace)
		must(t, c.DeleteAllOf(t.Context(), &testapi.Widget{}, here, client.HasLabels{"a"}))
		must(t, c.DeleteAllOf(t.Context(), &testapi.Widget{}, here, client.MatchingFields{"metadata.name": "b"}))
		equal(t, widgetNames(t, c), []string{"c", "held"})
		must(t, c.DeleteAllOf(t.Context(), &testapi.Widget{}, here))
		equal(t, widgetNames(t, c), []string{"held"})
	})
}

func TestAWriteWithoutItsNamespaceIsRefused(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, c backend) {
		ctx, w := t.Context(), create(t, c, c.widget("a"))
		w.Namespace = ""
		for name, err := range map[string]error{
			"update":         c.Update(ctx, w),
			"patch":          c.Patch(ctx, w, merge(`{}`)),
			"patch status":   c.Status().Patch(ctx, w, merge(`{}`)),
			"delete":         c.Delete(ctx, w),
			"dry-run create": c.Create(ctx, backend{}.configMap("a"), client.DryRunAll),
		} {
			if err == nil || !strings.Contains(err.Error(), "an empty namespace may not be set") {
				t.Errorf("%s: got the error %v", name, err)
			}
		}
	})
}

func TestATestMayLeaveOutAllNamespaces(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), backend{WithWatch: newBuilder().WithObjects(backend{}.widget("parent")).Build()}
	must(t, c.Create(ctx, c.configMap("a"), client.DryRunAll))
	child := create(t, c, c.configMap("a"))
	for range 2 {
		must(t, c.DeleteAllOf(ctx, child, client.InNamespace("")))
		refused(t, c.Delete(ctx, child), metav1.StatusReasonNotFound)
	}
}
